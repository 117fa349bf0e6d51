/* inlined.c: flattens a unit's tree of inlined copies into sorted address ranges. */
#include "image/dwarf/split.h"
#include "image/go/source.h"
#include "image/symbols/demangle.h"
#include "image/symbols/go_names.h"
#include "image/symbols/match.h"

#include <dwarf.h>

// `copy` is an index plus one, since the array of copies may still move; 0 is none.
struct inline_range {
	uint64_t start, end;
	uint32_t copy, depth;
};

struct inline_reader {
	struct tw_image *image;
	struct tw_compile_unit *unit;
	TW_VEC(uint32_t) parents; // of each copy
	TW_VEC(struct inline_range) ranges;
	uint32_t open[TW_MAX_DIE_DEPTH]; // the innermost copy at each depth of the walk
};

// The first address of the copy. gcc's DW_AT_entry_pc may be in none of its ranges, if the
// instructions there were optimised away.
static uint64_t entry_of(Dwarf_Die *die, const struct inline_range *ranges, size_t count)
{
	Dwarf_Attribute attribute;
	Dwarf_Addr entry = ranges[0].start;
	Dwarf_Word offset;
	if (dwarf_attr(die, DW_AT_entry_pc, &attribute) &&
	    dwarf_formaddr(&attribute, &entry) != 0 && dwarf_formudata(&attribute, &offset) == 0)
		entry += offset;
	for (size_t i = 0; i < count; i++)
		if (entry >= ranges[i].start && entry < ranges[i].end)
			return entry;
	for (size_t i = 0; i < count; i++)
		if (ranges[i].start > entry)
			return ranges[i].start;
	return ranges[0].start;
}

// Returns the new copy, or its parent if it has no code.
static uint32_t add_copy(struct inline_reader *reader, Dwarf_Die *die, uint32_t parent)
{
	struct tw_compile_unit *unit = reader->unit;
	struct tw_inlined copy = { .depth = parent ? unit->copies.items[parent - 1].depth + 1 : 1 };
	struct inline_range range = { .copy = (uint32_t)unit->copies.len + 1, .depth = copy.depth };
	size_t first = reader->ranges.len;
	Dwarf_Addr base;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &range.start, &range.end)) > 0;)
		if (range.start < range.end && !tw_vec_push(&reader->ranges, range))
			break;
	if (reader->ranges.len == first)
		return parent;
	copy.entry = entry_of(die, &reader->ranges.items[first], reader->ranges.len - first);
	copy.called_from = tw_die_location(reader->image, die, DW_AT_call_file, DW_AT_call_line);
	tw_describe_origin(reader->image, die, &copy);
	if (!tw_vec_fill(&reader->parents, range.copy) || !tw_vec_push(&unit->copies, copy)) {
		reader->ranges.len = first;
		return parent;
	}
	reader->parents.items[range.copy - 1] = parent;
	return range.copy;
}

// The copies in a function that the linker dropped have addresses near 0, which may be real code's.
static bool was_discarded(const struct tw_image *image, Dwarf_Die *function)
{
	Dwarf_Addr start;
	return dwarf_lowpc(function, &start) == 0 &&
	       (start <= 1 || !tw_image_region_at(image, start));
}

static bool may_hold_code(Dwarf_Die *die)
{
	switch (dwarf_tag(die)) {
	case DW_TAG_namespace:
	case DW_TAG_module:
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_enumeration_type:
	case DW_TAG_subprogram:
	case DW_TAG_inlined_subroutine:
	case DW_TAG_lexical_block:
	case DW_TAG_try_block:
	case DW_TAG_catch_block:
		return true;
	default:
		return false;
	}
}

static bool visit(void *context, Dwarf_Die *die, size_t depth)
{
	struct inline_reader *reader = context;
	uint32_t parent = depth ? reader->open[depth - 1] : 0;
	reader->open[depth] = parent;
	switch (dwarf_tag(die)) {
	case DW_TAG_inlined_subroutine:
		reader->open[depth] = add_copy(reader, die, parent);
		return true;
	case DW_TAG_subprogram:
		reader->open[depth] = 0;
		return !was_discarded(reader->image, die);
	default:
		return may_hold_code(die);
	}
}

static int outer_first(const void *a, const void *b)
{
	const struct inline_range *first = a, *second = b;
	if (first->start != second->start)
		return TW_COMPARE(first->start, second->start);
	return first->depth != second->depth ? TW_COMPARE(first->depth, second->depth)
					     : TW_COMPARE(first->copy, second->copy);
}

static bool set_innermost(struct tw_compile_unit *unit, uint64_t address,
			  const struct inline_range *range)
{
	const struct tw_inlined *copy = range ? &unit->copies.items[range->copy - 1] : NULL;
	if (unit->innermost.len && tw_vec_last(&unit->innermost)->address == address)
		unit->innermost.len--;
	return (unit->innermost.len && tw_vec_last(&unit->innermost)->copy == copy) ||
	       tw_vec_push(&unit->innermost, (struct tw_inlined_range){ address, copy });
}

typedef TW_VEC(struct inline_range) range_stack;

static bool close_up_to(struct tw_compile_unit *unit, range_stack *open, uint64_t address)
{
	while (open->len && tw_vec_last(open)->end <= address) {
		uint64_t end = tw_vec_last(open)->end;
		while (open->len && tw_vec_last(open)->end <= end)
			open->len--;
		if (!set_innermost(unit, end, open->len ? tw_vec_last(open) : NULL))
			return false;
	}
	return true;
}

static bool flatten(struct inline_reader *reader)
{
	tw_cleanup(tw_vec_free) range_stack open = { 0 };
	tw_vec_sort(&reader->ranges, outer_first);
	tw_vec_each(range, &reader->ranges) {
		if (!close_up_to(reader->unit, &open, range->start) || !tw_vec_push(&open, *range))
			return false;
		// A parent's range may start inside a child's range. The deeper one must stay on
		// top.
		struct inline_range *at = tw_vec_last(&open);
		for (size_t moves = 0;
		     at > open.items && at[-1].depth > at->depth && moves < TW_MAX_DIE_DEPTH;
		     at--, moves++) {
			at[0] = at[-1];
			at[-1] = *range;
		}
		if (!set_innermost(reader->unit, range->start, tw_vec_last(&open)))
			return false;
	}
	return close_up_to(reader->unit, &open, UINT64_MAX);
}

static void read_unit(struct tw_image *image, struct tw_compile_unit *unit)
{
	if (atomic_load_explicit(&unit->inlined_read, memory_order_acquire))
		return;
	tw_image_guard(image);
	if (unit->inlined_read)
		return;
	struct inline_reader reader = { .image = image, .unit = unit };
	Dwarf_Die root = tw_unit_contents(image, unit);
	tw_walk_dies(&root, visit, &reader);
	for (size_t i = 0; i < unit->copies.len && i < reader.parents.len; i++)
		if (reader.parents.items[i])
			unit->copies.items[i].parent =
				&unit->copies.items[reader.parents.items[i] - 1];
	if (!flatten(&reader))
		unit->innermost.len = 0;
	tw_vec_free(&reader.parents);
	tw_vec_free(&reader.ranges);
	unit->inlined_read = true;
}

const struct tw_inlined *tw_image_inlined_at(struct tw_image *image, uint64_t address,
					     uint64_t *end)
{
	const struct tw_inlined *in_go;
	if (tw_go_inlined_at(image, address, &in_go, end))
		return in_go;
	struct tw_compile_unit *unit = tw_units_find(tw_image_units(image), address, end);
	if (!unit)
		return NULL;
	read_unit(image, unit);
	size_t before = tw_vec_count_up_to(&unit->innermost, address);
	if (before < unit->innermost.len)
		*end = TW_MIN(*end, unit->innermost.items[before].address);
	return before ? unit->innermost.items[before - 1].copy : NULL;
}

bool tw_inlined_matches(const struct tw_inlined *copy, const char *func)
{
	return tw_name_matches(copy->name, func) ||
	       (copy->is_go && tw_go_name_matches(copy->name, func)) ||
	       (copy->linkage_name && strcmp(copy->linkage_name, func) == 0);
}

struct name_filter {
	const char *func;
	struct tw_map rejected; // abstract origins that cannot match
	bool found;
};

// Any form of `func` that matches contains the function's unqualified identifier. Operators and
// closures have none, so they get a looser test.
static bool contains_identifier(const char *func, const char *name)
{
	size_t len = strcspn(name, "<{( ");
	if (len == 0)
		return strchr(func, '{');
	if (strncmp(name, "operator", strlen("operator")) == 0)
		return strstr(func, "operator");
	for (const char *at = func; (at = memmem(at, strlen(at), name, len)); at++)
		if ((at == func || strchr(": *&", at[-1])) && strchr("<([: ", at[len]))
			return true;
	return false;
}

static bool filter_die(void *context, Dwarf_Die *die, size_t depth)
{
	(void)depth;
	struct name_filter *filter = context;
	Dwarf_Attribute link;
	Dwarf_Die origin;
	if (!filter->found && dwarf_tag(die) == DW_TAG_inlined_subroutine &&
	    dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &link), &origin) &&
	    !tw_map_find(&filter->rejected, (uintptr_t)origin.addr)) {
		const char *name = dwarf_diename(&origin);
		filter->found = !name || contains_identifier(filter->func, name);
		if (!filter->found)
			tw_map_insert(&filter->rejected, (uintptr_t)origin.addr);
	}
	return !filter->found && may_hold_code(die);
}

// A cheap test that rules out most units, without parsing their line tables or demangling.
static bool may_have_copies(struct tw_image *image, struct tw_compile_unit *unit, const char *func)
{
	if (unit->inlined_read || tw_name_is_mangled(func) || tw_func_is_tagged(func))
		return true;
	tw_image_guard(image);
	struct name_filter filter = { .func = func };
	Dwarf_Die root = tw_unit_contents(image, unit);
	tw_walk_dies(&root, filter_die, &filter);
	tw_map_free(&filter.rejected);
	return filter.found;
}

// `cache` remembers the answer for each function, as 1 for no and 2 for yes.
static bool is_copy_of(const struct tw_inlined *copy, const char *func, struct tw_map *cache)
{
	const char *name = copy->linkage_name ? copy->linkage_name : copy->name;
	uint64_t *cached = tw_map_insert(cache, (uintptr_t)name);
	if (cached && !*cached)
		*cached = 1 + tw_inlined_matches(copy, func);
	return cached ? *cached == 2 : tw_inlined_matches(copy, func);
}

struct go_search {
	const char *func;
	struct tw_map *cache;
	tw_addresses *found;
};

static bool add_go_copy(void *context, const struct tw_inlined *copy)
{
	const struct go_search *search = context;
	return !is_copy_of(copy, search->func, search->cache) ||
	       tw_vec_push(search->found, copy->entry);
}

bool tw_image_find_inlined(struct tw_image *image, const char *func, tw_addresses *out,
			   struct tw_error *err)
{
	struct tw_units *units = tw_image_units(image);
	tw_cleanup(tw_map_free) struct tw_map cache = { 0 };
	size_t before = out->len;
	if (!tw_go_each_inlined(image, add_go_copy, &(struct go_search){ func, &cache, out }))
		return tw_fail_memory(err);
	bool is_go = out->len > before;
	tw_vec_each(unit, &units->units) {
		if (is_go || !may_have_copies(image, unit, func))
			continue;
		read_unit(image, unit);
		tw_vec_each(copy, &unit->copies) {
			uint64_t end;
			if (is_copy_of(copy, func, &cache) &&
			    tw_units_find(units, copy->entry, &end) == unit &&
			    !tw_vec_push(out, copy->entry))
				return tw_fail_memory(err);
		}
	}
	tw_sort_unique(out);
	return true;
}
