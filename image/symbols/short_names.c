/* short_names.c: finds what to keep of a name by where it differs from its namesakes.
 *
 * Namesakes are names with the same scopes, such as overloads and instantiations. Each name is read
 * as a sequence of parts, from left to right, and the sequences form a trie. A part is shown if the
 * trie forks there. */
#include "image/symbols/short_names.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/map.h"
#include "base/text.h"
#include "base/vec.h"
#include "image/symbols/demangle.h"
#include "image/symbols/mangled_set.h"
#include "image/symbols/name_prefetch.h"
#include "image/symbols/symbols.h"

enum {
	MAX_WIDTH = 100,  // of a short name, however much it takes to tell it from others
	BRIEF_BYTES = 16, // so little is kept, even if it tells no names apart
	MAX_PARTS = 512,  // of one name in the trie
	SEVERAL = 1,      // in place of a hash, where more than one was seen
};

// A name that is put into the trie only when one of its namesakes is shortened.
struct pending_name {
	const char *name;
	size_t next; // the index of a namesake, plus one
};

struct tw_short_names {
	tw_name_supplier *supply;
	void *context;
	// The names in images, each until one with the same innermost scope is shortened.
	struct tw_mangled_set unparsed;
	TW_VEC(struct pending_name) pending;
	struct tw_map first_pending; // by the hash of all scopes: an index, plus one
	struct tw_map trie;          // from the hash of a name's first parts to that with the next
	struct tw_map endings;       // from the hash of the innermost scopes to that of all
	struct tw_map answers;       // from the hash of a name and a width to a string that we own
};

static uint64_t mix(uint64_t hash, uint64_t more)
{
	hash = (hash ^ more) * 0x9e3779b97f4a7c15ULL;
	return (hash ^ hash >> 32) + more + 2;
}

static uint64_t hash_of(struct tw_substring text)
{
	return tw_hash_bytes(text.start, tw_substring_len(text));
}

// Notes a value under a key. Returns whether the key has had another value too.
static bool note_value(struct tw_map *map, uint64_t key, uint64_t value)
{
	uint64_t *known = tw_map_insert(map, key);
	if (known)
		*known = !*known || *known == value ? value : SEVERAL;
	return !known || *known == SEVERAL;
}

struct type_hash {
	uint64_t outline; // without namespaces, and without the contents of lists
	uint64_t namespaces;
};

static struct type_hash hash_type(struct tw_substring type)
{
	struct type_hash hash = { 0 };
	while (type.start < type.end) {
		struct tw_name_token token = tw_take_token(&type);
		struct tw_substring namespaces = { token.text.start, token.unqualified.start };
		hash.outline =
			mix(hash.outline, tw_is_list(token.text) ? (uint8_t)*token.text.start
								 : hash_of(token.unqualified));
		hash.namespaces = mix(hash.namespaces, hash_of(namespaces));
	}
	return hash;
}

// Rust's "<Type as Trait>" and a lambda's "{lambda(int)#1}" are scopes that hold types.
static struct tw_substring types_in(struct tw_substring scope)
{
	if (*scope.start == '<' && tw_is_list(scope))
		return tw_list_contents(scope);
	return *scope.start == '{' ? scope : (struct tw_substring){ 0 };
}

struct parsed_name {
	struct tw_substring full;
	struct tw_qualified_name parts;       // only those that a short name can have
	uint64_t endings[TW_MAX_NAME_SCOPES]; // the hash of the scopes from each one on
	uint64_t identity;                    // namesakes share it
};

// Only a template's name has a return type. A thunk's has other words in that place.
static bool has_return_type(const struct tw_qualified_name *parts)
{
	const struct tw_name_scope *last = &parts->scopes[parts->len - 1];
	return last->arguments.start && last->parameters.start && parts->prefix.start &&
	       !memmem(parts->prefix.start, tw_substring_len(parts->prefix), " thunk ", 7);
}

// A function's own name is an identifier, a destructor's, or Rust's "{closure#0}".
static bool is_well_formed(const struct tw_name_scope *scope, bool is_last)
{
	char first = *scope->name.start;
	return (!scope->arguments.start || tw_is_list(scope->arguments)) &&
	       (!scope->parameters.start || tw_is_list(scope->parameters)) &&
	       (!is_last || tw_is_identifier_char(first) || first == '~' || first == '{');
}

// False if the name does not have the form of C, C++ or Rust.
static bool parse(struct tw_substring full, struct parsed_name *out)
{
	struct tw_qualified_name *parts = &out->parts;
	out->full = full;
	tw_name_parse(full, parts);
	size_t kept = 0;
	for (size_t i = 0; i < parts->len; i++) {
		const struct tw_name_scope *scope = &parts->scopes[i];
		if (!is_well_formed(scope, i + 1 == parts->len))
			return false;
		if (*scope->name.start != '(')
			parts->scopes[kept++] = *scope;
		else if (!tw_substring_begins(scope->name, "(anonymous"))
			return false;
	}
	parts->len = kept;
	if (!kept || parts->irregular)
		return false;
	if (has_return_type(parts))
		parts->prefix = (struct tw_substring){ 0 };
	uint64_t hash = 0;
	for (size_t i = kept; i-- > 0;) {
		struct tw_substring name = parts->scopes[i].name, types = types_in(name);
		hash = mix(hash, types.start ? hash_type(types).outline : hash_of(name));
		out->endings[i] = hash;
	}
	out->identity = mix(hash, hash_of(parts->prefix));
	return true;
}

static void note_endings(struct tw_short_names *names, const struct parsed_name *name)
{
	for (size_t i = 0; i < name->parts.len; i++)
		note_value(&names->endings, name->endings[i], name->identity);
}

// Follows one name through the trie, adding what is missing there, and writes its short form.
struct name_writer {
	struct tw_map *trie;
	uint64_t node;
	size_t parts;
	struct tw_buffer text;
	size_t scope_starts[TW_MAX_NAME_SCOPES]; // in `text`
	size_t first_needed;                     // the first scope that tells it from a namesake
};

// Returns whether a namesake, alike so far, has something else in place of this part.
static bool is_fork(struct name_writer *writer, uint64_t part)
{
	uint64_t parent = writer->node;
	writer->node = mix(parent, part);
	return note_value(writer->trie, parent, writer->node);
}

static bool differs(struct name_writer *writer, uint64_t part)
{
	return writer->parts++ < MAX_PARTS && is_fork(writer, part);
}

static void put(struct tw_buffer *text, struct tw_substring piece)
{
	if (piece.start)
		tw_buffer_add(text, piece.start, tw_substring_len(piece));
}

static void put_string(struct tw_buffer *text, const char *piece)
{
	put(text, tw_substring_of(piece));
}

// Replaces what has been written from `start` on, unless that is brief.
static void elide_from(struct tw_buffer *text, size_t start, const char *replacement)
{
	if (text->len - start <= BRIEF_BYTES)
		return;
	text->len = start;
	put_string(text, replacement);
}

// These two return whether what they wrote is needed to tell the name from a namesake.
static bool write_list(struct name_writer *writer, struct tw_substring list, size_t depth);

// NOLINTBEGIN(misc-no-recursion): TW_MAX_LIST_DEPTH bounds it
static bool write_type(struct name_writer *writer, struct tw_substring type, size_t depth)
{
	struct type_hash hash = hash_type(type);
	bool needed = differs(writer, hash.outline);
	bool qualified = differs(writer, hash.namespaces);
	while (type.start < type.end) {
		struct tw_name_token token = tw_take_token(&type);
		if (tw_is_list(token.text) && depth < TW_MAX_LIST_DEPTH)
			needed |= write_list(writer, token.text, depth + 1);
		else
			put(&writer->text, qualified ? token.text : token.unqualified);
	}
	return needed || qualified;
}

static bool write_list(struct name_writer *writer, struct tw_substring list, size_t depth)
{
	struct tw_buffer *text = &writer->text;
	struct tw_substring rest = tw_list_contents(list);
	tw_buffer_add(text, list.start, 1);
	size_t first = text->len, needed_end = first;
	bool needed = rest.start == rest.end && differs(writer, 0), is_tail_cut = false;
	for (size_t count = 0; rest.start < rest.end; count++) {
		put_string(text, count ? ", " : "");
		size_t start = text->len;
		bool item_needed = write_type(writer, tw_take_item(&rest), depth);
		// The last item shows where the list ends, if a namesake's goes on.
		item_needed |= rest.start == rest.end && differs(writer, 0);
		if (item_needed) {
			needed = true;
			needed_end = text->len;
			is_tail_cut = false;
		} else {
			is_tail_cut |= text->len - start > BRIEF_BYTES;
			elide_from(text, start, TW_ELLIPSIS);
		}
	}
	if (is_tail_cut || text->len - needed_end > BRIEF_BYTES) {
		text->len = needed_end;
		put_string(text, needed_end == first ? TW_ELLIPSIS : ", " TW_ELLIPSIS);
	}
	tw_buffer_add(text, list.end - 1, 1);
	return needed;
}
// NOLINTEND(misc-no-recursion)

static bool write_scope_name(struct name_writer *writer, struct tw_substring name)
{
	struct tw_substring types = types_in(name);
	if (!types.start) {
		put(&writer->text, name);
		return false;
	}
	put(&writer->text, (struct tw_substring){ name.start, types.start });
	bool needed = write_type(writer, types, 1);
	put(&writer->text, (struct tw_substring){ types.end, name.end });
	return needed;
}

// Writes a scope's list and the qualifiers after it, if either is needed.
static bool write_if_needed(struct name_writer *writer, struct tw_substring list,
			    struct tw_substring qualifiers)
{
	size_t start = writer->text.len;
	bool needed = differs(writer, tw_is_list(list));
	if (tw_is_list(list) && *list.start == '<' && list.start[-1] == ' ') // after "operator<"
		put_string(&writer->text, " ");
	if (tw_is_list(list))
		needed |= write_list(writer, list, 1);
	if (differs(writer, hash_of(qualifiers))) {
		put(&writer->text, qualifiers);
		needed = true;
	}
	if (!needed)
		writer->text.len = start;
	return needed;
}

// Returns whether the text tells the name from all its namesakes.
static bool write_name(struct name_writer *writer, const struct parsed_name *name)
{
	const struct tw_qualified_name *parts = &name->parts;
	writer->node = name->identity;
	writer->parts = writer->text.len = 0;
	writer->first_needed = parts->prefix.start ? 0 : parts->len;
	put(&writer->text, parts->prefix);
	for (size_t i = 0; i < parts->len; i++) {
		const struct tw_name_scope *scope = &parts->scopes[i];
		put_string(&writer->text, i ? "::" : "");
		writer->scope_starts[i] = i ? writer->text.len : 0;
		bool needed = write_scope_name(writer, scope->name);
		needed |= write_if_needed(writer, scope->arguments, (struct tw_substring){ 0 });
		needed |= write_if_needed(writer, scope->parameters, scope->qualifiers);
		if (needed)
			writer->first_needed = TW_MIN(writer->first_needed, i);
	}
	if (differs(writer, hash_of(parts->clone)))
		put(&writer->text, parts->clone);
	return !is_fork(writer, hash_of(name->full));
}

// Returns the demangled name, if it is mangled, for the caller to free after `out`.
static char *parse_symbol(const char *name, struct parsed_name *out)
{
	char *demangled = tw_demangle(name, tw_name_unversioned_len(name));
	if (!parse(tw_substring_of(demangled ? demangled : name), out))
		out->parts.len = 0;
	return demangled;
}

static void add_namesakes(struct tw_short_names *names, struct name_writer *writer,
			  uint64_t identity)
{
	uint64_t *first = tw_map_find(&names->first_pending, identity);
	for (; first && *first; *first = names->pending.items[*first - 1].next) {
		struct parsed_name namesake;
		char *demangled = parse_symbol(names->pending.items[*first - 1].name, &namesake);
		if (namesake.parts.len)
			write_name(writer, &namesake);
		free(demangled);
	}
}

void tw_short_names_add(struct tw_short_names *names, const char *name)
{
	struct parsed_name parsed;
	free(parse_symbol(name, &parsed));
	uint64_t *first =
		parsed.parts.len ? tw_map_insert(&names->first_pending, parsed.identity) : NULL;
	if (first && tw_vec_push(&names->pending, (struct pending_name){ name, *first })) {
		*first = names->pending.len;
		note_endings(names, &parsed);
	}
}

void tw_short_names_add_image(struct tw_short_names *names, struct tw_image *image)
{
	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	for (uint32_t i = 0; i < count; i++) {
		tw_prefetch_name(symbols, count, i);
		if (symbols[i].kind != TW_SYMBOL_COLD && !symbols[i].unnamed)
			tw_mangled_set_add(&names->unparsed, symbols[i].name);
	}
}

static void add_parsed(void *names, const char *name)
{
	tw_short_names_add(names, name);
}

// The buffer's text from `start` on, if that fits.
static const char *if_fits(struct tw_buffer *text, size_t start, size_t width)
{
	tw_buffer_format(text, "%s", "");
	const char *ending = text->failed ? NULL : (const char *)text->data + start;
	return ending && tw_text_width(ending) <= width ? ending : NULL;
}

// The longest ending of the written name that fits, and that no other name can have.
static const char *distinct_ending(struct tw_short_names *names, struct name_writer *writer,
				   const struct parsed_name *name, size_t width)
{
	for (size_t i = 0; i < name->parts.len && i <= writer->first_needed; i++) {
		if (i && note_value(&names->endings, name->endings[i], name->identity))
			break;
		const char *ending = if_fits(&writer->text, writer->scope_starts[i], width);
		if (ending)
			return ending;
	}
	return NULL;
}

// Writes a scope's name without any lists or namespaces.
static void put_outline(struct tw_buffer *text, struct tw_substring name)
{
	struct tw_substring types = types_in(name);
	put(text, types.start ? (struct tw_substring){ name.start, types.start } : name);
	while (types.start < types.end) {
		struct tw_name_token token = tw_take_token(&types);
		if (!tw_is_list(token.text))
			put(text, token.unqualified);
	}
	if (types.start)
		put(text, (struct tw_substring){ types.end, name.end });
}

// Writes as many of the innermost scopes as fit, and at least one.
static void put_innermost(struct tw_buffer *text, const struct tw_qualified_name *parts,
			  size_t width)
{
	for (size_t first = 0; first < parts->len; first++) {
		text->len = 0;
		for (size_t i = first; i < parts->len; i++) {
			put_string(text, i > first ? "::" : "");
			put_outline(text, parts->scopes[i].name);
		}
		if (if_fits(text, 0, width))
			return;
	}
}

// Takes out the middle of a text that is too wide. No printable character has more columns than
// bytes.
static char *with_tag(const char *text, size_t width, struct tw_name_tag tag, const char *suffix)
{
	size_t len = strlen(text), head = TW_MIN(len, width / 2);
	if (len <= width || tw_text_width(text) <= width)
		return tw_asprintf("%s%s%s", text, tag.text, suffix);
	const char *tail = text + len - (width - head - 1);
	while (head && (text[head] & 0xc0) == 0x80)
		head--;
	while ((*tail & 0xc0) == 0x80)
		tail++;
	return tw_asprintf("%.*s" TW_ELLIPSIS "%s%s%s", (int)head, text, tail, tag.text, suffix);
}

// The caller frees the result, which is null when memory runs out.
static char *shorten(struct tw_short_names *names, const char *full, size_t width)
{
	const char *suffix = tw_name_stub_suffix(full);
	struct tw_substring base = { full, suffix };
	size_t room = TW_MIN(width, MAX_WIDTH) - strlen(suffix);
	size_t room_before_tag = room - (sizeof(struct tw_name_tag) - 1);
	struct name_writer writer = { &names->trie, .text = { 0 } };
	struct parsed_name name;
	const char *ending = NULL;
	if (strpbrk(full, "(<:") && parse(base, &name)) {
		if (names->supply)
			names->supply(names->context, names);
		tw_mangled_set_take(&names->unparsed, name.parts.scopes[name.parts.len - 1].name,
				    add_parsed, names);
		note_endings(names, &name);
		add_namesakes(names, &writer, name.identity);
		if (write_name(&writer, &name))
			ending = distinct_ending(names, &writer, &name, room);
		if (!ending)
			put_innermost(&writer.text, &name.parts, room_before_tag);
	} else {
		put(&writer.text, base);
		ending = if_fits(&writer.text, 0, room);
	}
	const char *text = ending ? ending : if_fits(&writer.text, 0, SIZE_MAX);
	char *result = !text    ? NULL
		       : ending ? tw_asprintf("%s%s", text, suffix)
				: with_tag(text, room_before_tag, tw_name_tag_of(base), suffix);
	tw_buffer_free(&writer.text);
	return result;
}

static const char *answer_for(struct tw_short_names *names, const char *full, size_t width)
{
	uint64_t *answer =
		tw_map_insert(&names->answers, mix(hash_of(tw_substring_of(full)), width));
	if (answer && !*answer)
		*answer = (uintptr_t)shorten(names, full, width);
	return answer && *answer ? (const char *)(uintptr_t)*answer : full;
}

const char *tw_short_name(struct tw_short_names *names, const char *full)
{
	return names && full && strpbrk(full, "(<") ? answer_for(names, full, SIZE_MAX) : full;
}

const char *tw_short_name_within(struct tw_short_names *names, const char *full, size_t width)
{
	const char *name = tw_short_name(names, full);
	width = TW_MAX(width, TW_MIN_NAME_WIDTH);
	return names && tw_text_width(name) > width ? answer_for(names, full, width) : name;
}

struct tw_short_names *tw_short_names_create(tw_name_supplier *supply, void *context)
{
	struct tw_short_names *names = malloc(sizeof(*names));
	if (names)
		*names = (struct tw_short_names){ .supply = supply, .context = context };
	else
		free(context);
	return names;
}

void tw_short_names_destroy(struct tw_short_names **names)
{
	struct tw_short_names *self = tw_take(*names);
	if (!self)
		return;
	tw_map_each(slot, &self->answers)
		free((char *)(uintptr_t)slot->value);
	tw_vec_free(&self->unparsed.groups);
	tw_vec_free(&self->pending);
	tw_map_free(&self->first_pending);
	tw_map_free(&self->trie);
	tw_map_free(&self->endings);
	tw_map_free(&self->answers);
	free(self->context);
	free(self);
}
