/* source.c: decodes a Go function's tables when an address in it is first asked for. */
#include "image/go/source.h"

#include "base/limits.h"
#include "image/elf/code.h"

struct go_row {
	uint64_t address; // the value holds from here up to the next row's
	int32_t value;
};

typedef TW_VEC(struct go_row) go_rows;

struct go_source {
	struct tw_go_function function;
	go_rows files, lines, inlined;
	TW_VEC(struct tw_inlined) copies; // as in the inline tree; one with no name is damaged
};

struct go_sources {
	struct go_source *_Atomic *by_function;
	uint32_t count;
	size_t rows; // in all of them
};

static void create_sources(struct tw_image *image, void *data)
{
	struct go_sources *sources = data;
	sources->by_function = calloc(tw_go_table(image)->count + 1, sizeof(*sources->by_function));
	sources->count = sources->by_function ? tw_go_table(image)->count : 0;
}

static void free_sources(void *data)
{
	struct go_sources *sources = data;
	for (uint32_t i = 0; i < sources->count; i++) {
		struct go_source *source = sources->by_function[i];
		if (!source)
			continue;
		tw_vec_free(&source->files);
		tw_vec_free(&source->lines);
		tw_vec_free(&source->inlined);
		tw_vec_free(&source->copies);
		free(source);
	}
	free(sources->by_function);
}

static void read_rows(struct go_sources *sources, struct tw_go_values values, go_rows *out)
{
	while (sources->rows < TW_MAX_GO_ROWS && tw_go_values_next(&values) &&
	       tw_vec_push(out, (struct go_row){ values.start, values.value }))
		sources->rows++;
	if (out->len)
		(void)tw_vec_push(out, (struct go_row){ values.end, -1 });
}

static int32_t value_at(const go_rows *rows, uint64_t address)
{
	const struct go_row *row = tw_vec_at_or_before(rows, address);
	return row ? row->value : -1;
}

static struct tw_line line_at(const struct tw_go_table *table, const struct go_source *source,
			      uint64_t address)
{
	const char *file = tw_go_file(table, &source->function, value_at(&source->files, address));
	int32_t line = value_at(&source->lines, address);
	return (struct tw_line){ file ? file : "", file && line > 0 ? line : 0 };
}

static struct tw_inlined *copy_numbered(const struct go_source *source, int32_t index)
{
	return index >= 0 && (size_t)index < source->copies.len && source->copies.items[index].name
		       ? &source->copies.items[index]
		       : NULL;
}

// Reads a runtime.inlinedCall. Its parent is the copy around an instruction at its call site.
static void read_copy(struct tw_image *image, struct go_source *source, struct tw_inlined *out)
{
	size_t index = out - source->copies.items;
	const struct tw_go_table *table = tw_go_table(image);
	size_t size = table->has_start_lines ? 16 : 20;
	struct tw_cursor in = tw_image_cursor(image, source->function.inline_tree + index * size);
	tw_cursor_take(&in, table->has_start_lines ? 4 : 12);
	const char *name = tw_go_name(table, tw_cursor_le(&in, 4));
	uint64_t site = source->function.start + tw_cursor_le(&in, 4);
	uint32_t start_line = table->has_start_lines ? tw_cursor_le(&in, 4) : 0;
	int32_t outer = value_at(&source->inlined, site);
	if (in.overrun || site >= source->function.end || outer >= (int32_t)index)
		return;
	const struct tw_inlined *parent = copy_numbered(source, outer);
	if (outer >= 0 && (!parent || parent->depth == TW_MAX_GO_INLINE_DEPTH))
		return;
	*out = (struct tw_inlined){ .parent = parent,
				    .name = name,
				    .declared = { "", start_line },
				    .called_from = line_at(table, source, site),
				    .depth = parent ? parent->depth + 1 : 1,
				    .is_go = true };
}

// The copies at this address are entered here, unless they have been reached before. Each is
// declared in the file of its own first line.
static void reach(const struct tw_go_table *table, struct go_source *source, uint64_t address)
{
	const char *file = NULL;
	for (struct tw_inlined *copy = copy_numbered(source, value_at(&source->inlined, address));
	     copy && !copy->entry; copy = (struct tw_inlined *)copy->parent) {
		copy->entry = address;
		copy->declared.file = file ? file : line_at(table, source, address).file;
		file = copy->called_from.file;
	}
}

// The tables do not say where a copy begins, and a loop's last block often comes first in memory.
// So this follows the function's branches from its entry.
static void find_entries(struct tw_image *image, struct go_source *source)
{
	const struct tw_go_table *table = tw_go_table(image);
	uint64_t start = source->function.start;
	size_t size = TW_MIN(source->function.end - start, tw_image_cursor(image, start).len);
	tw_cleanup(tw_free) bool *visited = calloc(size + 1, sizeof(*visited));
	tw_cleanup(tw_vec_free) tw_addresses pending = { 0 };
	for (bool ok = visited && tw_vec_push(&pending, start); ok && pending.len;) {
		struct tw_instruction insn;
		for (uint64_t at = pending.items[--pending.len];
		     at - start < size && !visited[at - start] &&
		     tw_image_instruction(image, at, &insn);
		     at += insn.len) {
			visited[at - start] = true;
			reach(table, source, at);
			if (insn.kind == TW_INSN_CONDITIONAL || insn.kind == TW_INSN_JUMP)
				ok = ok && tw_vec_push(&pending, insn.target);
			if (insn.kind == TW_INSN_JUMP || insn.kind == TW_INSN_INDIRECT_JUMP ||
			    insn.kind == TW_INSN_RETURN)
				break;
		}
	}
	// For what only a jump table leads to.
	tw_vec_each(row, &source->inlined)
		reach(table, source, row->address);
}

static void read_source(struct tw_image *image, struct go_sources *sources,
			struct go_source *source)
{
	const struct tw_go_table *table = tw_go_table(image);
	const struct tw_go_function *function = &source->function;
	read_rows(sources, tw_go_values(table, function, function->files), &source->files);
	read_rows(sources, tw_go_values(table, function, function->lines), &source->lines);
	if (!function->inline_tree)
		return;
	read_rows(sources, tw_go_values(table, function, function->inlined), &source->inlined);
	// Each copy has an instruction of its own, or one that marks the call of another.
	size_t count = 0;
	tw_vec_each(row, &source->inlined)
		if (row->value >= 0 && (size_t)row->value < 2 * source->inlined.len)
			count = TW_MAX(count, (size_t)row->value + 1);
	if (!tw_vec_fill(&source->copies, count))
		return;
	tw_vec_each(copy, &source->copies)
		read_copy(image, source, copy);
	if (count)
		find_entries(image, source);
}

// Null if there is no such function, or it is damaged.
static const struct go_source *source_of(struct tw_image *image, uint32_t index)
{
	static const struct tw_lazy_reader reader = { TW_LAZY_GO_SOURCE, sizeof(struct go_sources),
						      create_sources, free_sources };
	struct go_sources *sources = index == UINT32_MAX ? NULL : tw_image_table(image, &reader);
	if (!sources || index >= sources->count)
		return NULL;
	struct go_source *source =
		atomic_load_explicit(&sources->by_function[index], memory_order_acquire);
	if (source)
		return source;
	tw_image_guard(image);
	struct tw_go_function function;
	if (!sources->by_function[index] && tw_go_function(tw_go_table(image), index, &function) &&
	    (source = calloc(1, sizeof(*source)))) {
		source->function = function;
		read_source(image, sources, source);
		sources->by_function[index] = source;
	}
	return sources->by_function[index];
}

// Go's linker also lists the C functions that it links, with no lines.
static const struct go_source *source_at(struct tw_image *image, uint64_t address)
{
	const struct go_source *source =
		source_of(image, tw_go_function_before(tw_go_table(image), address));
	return source && address < source->function.end && source->lines.len ? source : NULL;
}

bool tw_go_line_at(struct tw_image *image, uint64_t address, struct tw_line *out)
{
	const struct go_source *source = source_at(image, address);
	struct tw_line line =
		source ? line_at(tw_go_table(image), source, address) : (struct tw_line){ 0 };
	if (line.line)
		*out = line;
	return line.line;
}

bool tw_go_inlined_at(struct tw_image *image, uint64_t address, const struct tw_inlined **out,
		      uint64_t *end)
{
	const struct go_source *source = source_at(image, address);
	if (!source)
		return false;
	size_t before = tw_vec_count_up_to(&source->inlined, address);
	*out = before ? copy_numbered(source, source->inlined.items[before - 1].value) : NULL;
	*end = before < source->inlined.len ? source->inlined.items[before].address
					    : source->function.end;
	return true;
}

bool tw_go_each_inlined(struct tw_image *image,
			bool (*visit)(void *context, const struct tw_inlined *copy), void *context)
{
	for (uint32_t i = 0; i < tw_go_table(image)->count; i++) {
		const struct go_source *source = source_of(image, i);
		for (size_t k = 0; source && k < source->copies.len; k++)
			if (source->copies.items[k].entry &&
			    !visit(context, &source->copies.items[k]))
				return false;
	}
	return true;
}

bool tw_go_each_address_of_line(struct tw_image *image, uint32_t line,
				bool (*visit)(void *context, const char *file, uint64_t address),
				void *context)
{
	const struct tw_go_table *table = tw_go_table(image);
	for (uint32_t i = 0; i < table->count; i++) {
		const struct go_source *source = source_of(image, i);
		for (size_t k = 0; source && k < source->lines.len; k++) {
			const struct go_row *row = &source->lines.items[k];
			if (row->value == (int32_t)line &&
			    !visit(context, line_at(table, source, row->address).file,
				   row->address))
				return false;
		}
	}
	return true;
}
