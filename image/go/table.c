#include "image/go/table.h"

#include "base/limits.h"
#include "image/elf/code.h"
#include "image/elf/relocations.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define NO_DATA UINT32_MAX

enum { PCDATA_INLINE_INDEX = 2, FUNCDATA_INLINE_TREE = 3 };
// Words of runtime.moduledata. Go 1.20 added two before the last.
enum { MODULE_NAMES = 1, MODULE_TEXT = 22, MODULE_FUNCDATA = 38 };
enum { MAX_HEADERS_TRIED = 16, MAX_POINTERS_TRIED = 16 };

static struct tw_cursor from(struct tw_cursor in, uint64_t offset)
{
	tw_cursor_take(&in, offset);
	return in.overrun ? tw_cursor_over(NULL, 0) : tw_cursor_slice(&in, tw_cursor_left(&in));
}

static uint32_t entry_at(struct tw_cursor in, uint64_t index)
{
	tw_cursor_take(&in, index * sizeof(uint32_t));
	return in.overrun ? 0 : tw_cursor_le(&in, sizeof(uint32_t));
}

// So that any offset into it leads to a string that ends.
static struct tw_cursor up_to_last_nul(struct tw_cursor in)
{
	const uint8_t *last = in.len ? memrchr(in.data, 0, in.len) : NULL;
	return tw_cursor_over(in.data, last ? last + 1 - in.data : 0);
}

// A search for the relocation of one slot, or else for one that points to `address`.
struct pointer_search {
	uint64_t slot, address;
	uint64_t found[MAX_POINTERS_TRIED];
	size_t count;
};

static bool visit_relocation(void *context, const struct tw_relocation *relocation)
{
	struct pointer_search *search = context;
	if (search->slot ? relocation->slot == search->slot
			 : relocation->address == search->address)
		search->found[search->count++] =
			search->slot ? relocation->address : relocation->slot;
	return search->count < (search->slot ? 1 : MAX_POINTERS_TRIED);
}

// Some linkers leave a pointer zero, and only its relocation has the address.
static uint64_t pointer_at(const struct tw_image *image, uint64_t base, unsigned index)
{
	struct pointer_search search = { .slot = base +
						 (uint64_t)index * tw_image_word_size(image) };
	struct tw_cursor stored = tw_image_cursor(image, search.slot);
	if (!(search.found[0] = tw_cursor_le(&stored, tw_image_word_size(image))))
		tw_each_relocation(image, visit_relocation, &search);
	return search.found[0];
}

static void find_stored_pointers(const struct tw_image *image, struct pointer_search *search)
{
	unsigned word = tw_image_word_size(image);
	for (size_t i = image->segments.len; i-- > 0;) {
		const struct tw_segment *segment = &image->segments.items[i];
		const uint8_t *start = image->elf.bytes + segment->offset,
			      *end = start + segment->size;
		for (const uint8_t *at = start;
		     !segment->executable && search->count < MAX_POINTERS_TRIED &&
		     (at = memmem(at, end - at, &search->address, word));
		     at += word)
			search->found[search->count++] = segment->address + (at - start);
	}
}

static bool pick_module(const struct tw_image *image, const struct pointer_search *search,
			uint64_t names, struct tw_go_table *table)
{
	for (size_t i = 0; i < search->count; i++) {
		uint64_t module = search->found[i];
		if (pointer_at(image, module, MODULE_NAMES) != names)
			continue;
		table->text = pointer_at(image, module, MODULE_TEXT);
		table->funcdata =
			pointer_at(image, module, MODULE_FUNCDATA + 2 * table->has_start_lines);
		return tw_image_region_at(image, table->text);
	}
	return false;
}

// The table's offsets count from addresses in runtime.moduledata. A stripped program has no symbol
// for that, but it begins with pointers to the table's header and to its names.
static bool read_module(const struct tw_image *image, uint64_t header, uint64_t names,
			struct tw_go_table *table)
{
	struct pointer_search stored = { .address = header }, relocated = stored;
	find_stored_pointers(image, &stored);
	if (pick_module(image, &stored, names, table))
		return true;
	tw_each_relocation(image, visit_relocation, &relocated);
	return pick_module(image, &relocated, names, table);
}

static bool read_header(const struct tw_image *image, uint64_t address, struct tw_go_table *out)
{
	struct tw_cursor whole = tw_image_cursor(image, address), in = whole;
	unsigned word = tw_image_word_size(image);
	uint32_t magic = tw_cursor_le(&in, 4);
	tw_cursor_take(&in, 4);
	uint64_t count = tw_cursor_le(&in, word);
	// The number of files, and an address that is no longer set.
	tw_cursor_take(&in, 2 * (uint64_t)word);
	struct tw_go_table table = { .has_start_lines = magic == MAGIC_1_20 };
	struct tw_cursor *parts[] = { &table.names, &table.units, &table.files, &table.values,
				      &table.functions };
	uint64_t offsets[TW_COUNT(parts)];
	for (size_t i = 0; i < TW_COUNT(parts); i++) {
		*parts[i] = from(whole, offsets[i] = tw_cursor_le(&in, word));
		if (i && offsets[i] >= offsets[i - 1])
			parts[i - 1]->len = TW_MIN(parts[i - 1]->len, offsets[i] - offsets[i - 1]);
	}
	table.names = up_to_last_nul(table.names);
	table.files = up_to_last_nul(table.files);
	if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || count > TW_MAX_GO_FUNCTIONS ||
	    count * 2 * sizeof(uint32_t) >= table.functions.len ||
	    !read_module(image, address, address + offsets[0], &table))
		return false;
	table.count = count;
	*out = table;
	return true;
}

// A C linker merges the table's section into others, so then it is found by its first bytes.
static void search_for_header(const struct tw_image *image, struct tw_go_table *out)
{
	const uint8_t pattern[] = { 0xff, 0xff, 0xff, 0, 0, 1, tw_image_word_size(image) };
	size_t tried = 0;
	tw_vec_each(segment, &image->segments) {
		const uint8_t *start = image->elf.bytes + segment->offset,
			      *end = start + segment->size;
		for (const uint8_t *at = start;
		     (at = memmem(at, end - at, pattern, sizeof(pattern))); at++)
			if (at > start && (at[-1] | 1) == (uint8_t)MAGIC_1_20 &&
			    (tried++ == MAX_HEADERS_TRIED ||
			     read_header(image, segment->address + (at - 1 - start), out)))
				return;
	}
}

static void read_table(struct tw_image *image, void *data)
{
	struct tw_section section;
	if (!tw_image_is_go(image) || (tw_elf_section_named(&image->elf, ".gopclntab", &section) &&
				       read_header(image, section.header.sh_addr, data)))
		return;
	search_for_header(image, data);
	if (!((struct tw_go_table *)data)->count)
		tw_note(image->search->notes,
			"the Go tables of %s cannot be read, so its stacks will be wrong: it is damaged, or was built by a Go before 1.18 or newer than this tickwise knows",
			image->name);
}

static void free_nothing(void *data)
{
	(void)data;
}

const struct tw_go_table *tw_go_table(struct tw_image *image)
{
	static const struct tw_lazy_reader reader = { TW_LAZY_GO_TABLE, sizeof(struct tw_go_table),
						      read_table, free_nothing };
	static const struct tw_go_table none;
	return tw_image_table(image, &reader) ?: &none;
}

// The list has two entries for each function: where its code begins, and where its record does.
static uint64_t start_of(const struct tw_go_table *table, uint32_t index)
{
	return table->text + entry_at(table->functions, 2 * (uint64_t)index);
}

bool tw_go_function(const struct tw_go_table *table, uint32_t index, struct tw_go_function *out)
{
	if (index >= table->count)
		return false;
	struct tw_cursor in =
		from(table->functions, entry_at(table->functions, 2 * (uint64_t)index + 1));
	*out = (struct tw_go_function){ .start = start_of(table, index),
					start_of(table, index + 1) };
	tw_cursor_take(&in, 4);
	out->name = tw_go_name(table, tw_cursor_le(&in, 4));
	tw_cursor_take(&in, 12); // about its arguments, its deferred calls and its frame
	out->files = tw_cursor_le(&in, 4);
	out->lines = tw_cursor_le(&in, 4);
	uint64_t pcdata_count = tw_cursor_le(&in, 4);
	out->unit = tw_cursor_le(&in, 4);
	tw_cursor_take(&in, table->has_start_lines ? 7 : 3);
	uint64_t funcdata_count = tw_cursor_le(&in, 1);
	struct tw_cursor pcdata = tw_cursor_slice(&in, pcdata_count * sizeof(uint32_t));
	struct tw_cursor funcdata = tw_cursor_slice(&in, funcdata_count * sizeof(uint32_t));
	out->inlined = entry_at(pcdata, PCDATA_INLINE_INDEX);
	if (funcdata_count > FUNCDATA_INLINE_TREE &&
	    entry_at(funcdata, FUNCDATA_INLINE_TREE) != NO_DATA)
		out->inline_tree = table->funcdata + entry_at(funcdata, FUNCDATA_INLINE_TREE);
	return !in.overrun && out->name && out->start < out->end;
}

uint32_t tw_go_function_before(const struct tw_go_table *table, uint64_t address)
{
	uint32_t low = 0;
	for (uint32_t high = table->count; low < high;) {
		uint32_t middle = low + (high - low) / 2;
		if (start_of(table, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low - 1;
}

static const char *text_at(struct tw_cursor texts, uint32_t offset)
{
	bool begins =
		offset < texts.len && texts.data[offset] && (!offset || !texts.data[offset - 1]);
	return begins ? (const char *)texts.data + offset : NULL;
}

const char *tw_go_name(const struct tw_go_table *table, uint32_t offset)
{
	return text_at(table->names, offset);
}

const char *tw_go_file(const struct tw_go_table *table, const struct tw_go_function *function,
		       int32_t index)
{
	uint64_t entry = (uint64_t)function->unit + (uint32_t)index;
	return index >= 0 && entry < table->units.len / sizeof(uint32_t)
		       ? text_at(table->files, entry_at(table->units, entry))
		       : NULL;
}

struct tw_go_values tw_go_values(const struct tw_go_table *table,
				 const struct tw_go_function *function, uint32_t offset)
{
	return (struct tw_go_values){ .in = offset ? from(table->values, offset)
						   : (struct tw_cursor){ 0 },
				      .end = function->start,
				      .limit = function->end,
				      .value = -1 };
}

// Each step is a change of the value, with its sign in the low bit, and a number of bytes.
bool tw_go_values_next(struct tw_go_values *values)
{
	bool is_first = !values->in.pos;
	uint32_t change = tw_cursor_varint(&values->in);
	if ((!change && !is_first) || values->end >= values->limit)
		return false;
	values->value = (int32_t)((uint32_t)values->value + (-(change & 1) ^ change >> 1));
	values->start = values->end;
	uint32_t bytes = tw_cursor_varint(&values->in);
	values->end += TW_MIN(bytes, values->limit - values->end);
	return !values->in.overrun && bytes;
}
