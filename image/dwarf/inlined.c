/* inlined.c: flattens a unit's tree of inlined copies into stretches of addresses. */
#include "image/dwarf/units.h"
#include "image/symbols/demangle.h"

#include <dwarf.h>

// Copies are known by index plus one while their array still grows; 0 is none.
struct piece {
	uint64_t start, end;
	uint32_t copy, depth;
};

struct reading {
	struct tw_image *image;
	struct tw_unit_info *unit;
	TW_VEC(uint32_t) parents; // of each copy
	TW_VEC(struct piece) pieces;
	uint32_t open[TW_MAX_DIE_DEPTH]; // the innermost copy at each depth of the walk
};

// gcc may name an entry whose instructions were all optimised away, and which is in no range.
static uint64_t entry_of(Dwarf_Die *die, const struct piece *pieces, size_t count)
{
	Dwarf_Attribute attribute;
	Dwarf_Addr entry = pieces[0].start;
	Dwarf_Word offset;
	if (dwarf_attr(die, DW_AT_entry_pc, &attribute) &&
	    dwarf_formaddr(&attribute, &entry) != 0 && dwarf_formudata(&attribute, &offset) == 0)
		entry += offset;
	for (size_t i = 0; i < count; i++)
		if (entry >= pieces[i].start && entry < pieces[i].end)
			return entry;
	for (size_t i = 0; i < count; i++)
		if (pieces[i].start > entry)
			return pieces[i].start;
	return pieces[0].start;
}

// Returns the new copy, or its parent if it has no code.
static uint32_t add_copy(struct reading *reading, Dwarf_Die *die, uint32_t parent)
{
	struct tw_unit_info *unit = reading->unit;
	struct tw_inlined copy = { .depth = parent ? unit->copies.items[parent - 1].depth + 1 : 1 };
	struct piece piece = { .copy = (uint32_t)unit->copies.len + 1, .depth = copy.depth };
	size_t first = reading->pieces.len;
	Dwarf_Addr base;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &piece.start, &piece.end)) > 0;)
		if (piece.start < piece.end && !tw_vec_push(&reading->pieces, piece))
			break;
	if (reading->pieces.len == first)
		return parent;
	copy.entry = entry_of(die, &reading->pieces.items[first], reading->pieces.len - first);
	copy.called_from = tw_die_place(reading->image, die, DW_AT_call_file, DW_AT_call_line);
	tw_describe_origin(reading->image, die, &copy);
	if (!tw_vec_fill(&reading->parents, piece.copy) || !tw_vec_push(&unit->copies, copy)) {
		reading->pieces.len = first;
		return parent;
	}
	reading->parents.items[piece.copy - 1] = parent;
	return piece.copy;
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
	struct reading *reading = context;
	uint32_t parent = depth ? reading->open[depth - 1] : 0;
	reading->open[depth] = parent;
	switch (dwarf_tag(die)) {
	case DW_TAG_inlined_subroutine:
		reading->open[depth] = add_copy(reading, die, parent);
		return true;
	case DW_TAG_subprogram:
		reading->open[depth] = 0;
		return !was_discarded(reading->image, die);
	default:
		return may_hold_code(die);
	}
}

static int outer_first(const void *a, const void *b)
{
	const struct piece *first = a, *second = b;
	if (first->start != second->start)
		return TW_COMPARE(first->start, second->start);
	return first->depth != second->depth ? TW_COMPARE(first->depth, second->depth)
					     : TW_COMPARE(first->copy, second->copy);
}

static bool begin_stretch(struct tw_unit_info *unit, uint64_t address, const struct piece *piece)
{
	const struct tw_inlined *copy = piece ? &unit->copies.items[piece->copy - 1] : NULL;
	if (unit->stretches.len && tw_vec_last(&unit->stretches)->address == address)
		unit->stretches.len--;
	return (unit->stretches.len && tw_vec_last(&unit->stretches)->copy == copy) ||
	       tw_vec_push(&unit->stretches, (struct tw_inlined_stretch){ address, copy });
}

typedef TW_VEC(struct piece) piece_stack;

static bool close_up_to(struct tw_unit_info *unit, piece_stack *open, uint64_t address)
{
	while (open->len && tw_vec_last(open)->end <= address) {
		uint64_t end = tw_vec_last(open)->end;
		while (open->len && tw_vec_last(open)->end <= end)
			open->len--;
		if (!begin_stretch(unit, end, open->len ? tw_vec_last(open) : NULL))
			return false;
	}
	return true;
}

static bool flatten(struct reading *reading)
{
	tw_cleanup(tw_vec_free) piece_stack open = { 0 };
	tw_vec_sort(&reading->pieces, outer_first);
	tw_vec_each(piece, &reading->pieces) {
		if (!close_up_to(reading->unit, &open, piece->start) || !tw_vec_push(&open, *piece))
			return false;
		// A copy's ranges may be cut where one of its children runs on, which stays on top.
		struct piece *at = tw_vec_last(&open);
		for (size_t moves = 0;
		     at > open.items && at[-1].depth > at->depth && moves < TW_MAX_DIE_DEPTH;
		     at--, moves++) {
			at[0] = at[-1];
			at[-1] = *piece;
		}
		if (!begin_stretch(reading->unit, piece->start, tw_vec_last(&open)))
			return false;
	}
	return close_up_to(reading->unit, &open, UINT64_MAX);
}

static void read_unit(struct tw_image *image, struct tw_unit_info *unit)
{
	if (atomic_load_explicit(&unit->inlined_read, memory_order_acquire))
		return;
	tw_image_guard(image);
	if (unit->inlined_read)
		return;
	struct reading reading = { .image = image, .unit = unit };
	Dwarf_Die root = tw_unit_contents(unit);
	tw_walk_dies(&root, visit, &reading);
	for (size_t i = 0; i < unit->copies.len && i < reading.parents.len; i++)
		if (reading.parents.items[i])
			unit->copies.items[i].parent =
				&unit->copies.items[reading.parents.items[i] - 1];
	if (!flatten(&reading))
		unit->stretches.len = 0;
	tw_vec_free(&reading.parents);
	tw_vec_free(&reading.pieces);
	unit->inlined_read = true;
}

const struct tw_inlined *tw_image_inlined_at(struct tw_image *image, uint64_t address,
					     uint64_t *end)
{
	struct tw_unit_info *unit = tw_units_find(tw_image_units(image), address, end);
	if (!unit)
		return NULL;
	read_unit(image, unit);
	size_t before = tw_vec_count_up_to(&unit->stretches, address);
	if (before < unit->stretches.len)
		*end = TW_MIN(*end, unit->stretches.items[before].address);
	return before ? unit->stretches.items[before - 1].copy : NULL;
}

bool tw_inlined_matches(const struct tw_inlined *copy, const char *func)
{
	return tw_name_matches(copy->name, func) ||
	       (copy->linkage_name && strcmp(copy->linkage_name, func) == 0);
}

struct glance {
	const char *func;
	struct tw_map cleared; // origins that FUNC cannot cover
	bool found;
};

// Whatever form FUNC has, it spells out the function's own identifier. Operators and closures have
// none, and are spelled in several ways.
static bool spells(const char *func, const char *name)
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

static bool glance_at(void *context, Dwarf_Die *die, size_t depth)
{
	(void)depth;
	struct glance *glance = context;
	Dwarf_Attribute link;
	Dwarf_Die origin;
	if (!glance->found && dwarf_tag(die) == DW_TAG_inlined_subroutine &&
	    dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &link), &origin) &&
	    !tw_map_find(&glance->cleared, (uintptr_t)origin.addr)) {
		const char *name = dwarf_diename(&origin);
		glance->found = !name || spells(glance->func, name);
		if (!glance->found)
			tw_map_insert(&glance->cleared, (uintptr_t)origin.addr);
	}
	return !glance->found && may_hold_code(die);
}

// Reading a unit means parsing its line table and demangling its names, which a glance does not.
static bool may_have_copies(struct tw_image *image, struct tw_unit_info *unit, const char *func)
{
	if (unit->inlined_read || tw_name_is_mangled(func))
		return true;
	tw_image_guard(image);
	struct glance glance = { .func = func };
	Dwarf_Die root = tw_unit_contents(unit);
	tw_walk_dies(&root, glance_at, &glance);
	tw_map_free(&glance.cleared);
	return glance.found;
}

// `verdicts` remembers the answer for each function, as 1 for no and 2 for yes.
static bool is_copy_of(const struct tw_inlined *copy, const char *func, struct tw_map *verdicts)
{
	const char *name = copy->linkage_name ? copy->linkage_name : copy->name;
	uint64_t *verdict = tw_map_insert(verdicts, (uintptr_t)name);
	if (verdict && !*verdict)
		*verdict = 1 + tw_inlined_matches(copy, func);
	return verdict ? *verdict == 2 : tw_inlined_matches(copy, func);
}

bool tw_image_find_inlined(struct tw_image *image, const char *func, tw_addresses *out,
			   struct tw_error *err)
{
	struct tw_units *units = tw_image_units(image);
	tw_cleanup(tw_map_free) struct tw_map verdicts = { 0 };
	tw_vec_each(unit, &units->units) {
		if (!may_have_copies(image, unit, func))
			continue;
		read_unit(image, unit);
		tw_vec_each(copy, &unit->copies) {
			uint64_t end;
			if (is_copy_of(copy, func, &verdicts) &&
			    tw_units_find(units, copy->entry, &end) == unit &&
			    !tw_vec_push(out, copy->entry))
				return tw_fail_memory(err);
		}
	}
	tw_sort_unique(out);
	return true;
}
