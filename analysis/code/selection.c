/* selection.c: matches each symbol and each inlined copy that ran against FUNC, once. */
#include "analysis/code/selection.h"

#include "base/cleanup.h"
#include "image/dwarf/source.h"

#include <string.h>

enum { UNASKED, UNCOVERED, COVERED };

static bool covers_symbol(struct tw_selection *selection, struct tw_image *image, uint32_t index)
{
	const struct tw_symbol *symbol = &tw_image_symbols(image, NULL)[index];
	uint64_t spare = UNASKED, *verdict = tw_map_insert(&selection->verdicts, (uintptr_t)symbol);
	verdict = verdict ? verdict : &spare;
	if (*verdict == UNASKED) {
		bool asked_for = symbol->kind != TW_SYMBOL_PLT || strchr(selection->func, '@') ||
				 strncmp(selection->func, "0x", 2) == 0;
		*verdict = asked_for && tw_image_symbol_matches(image, index, selection->func)
				   ? COVERED
				   : UNCOVERED;
	}
	return *verdict == COVERED;
}

bool tw_selection_covers_copy(struct tw_selection *selection, struct tw_image *image,
			      uint64_t address)
{
	uint64_t end;
	const struct tw_inlined *copy =
		selection->inlined ? tw_image_inlined_at(image, address, &end) : NULL;
	uint64_t spare = UNASKED, *verdict = tw_map_insert(&selection->verdicts, (uintptr_t)copy);
	verdict = verdict ? verdict : &spare;
	if (*verdict == UNASKED) {
		while (copy && !tw_inlined_matches(copy, selection->func))
			copy = copy->parent;
		*verdict = copy ? COVERED : UNCOVERED;
	}
	return *verdict == COVERED;
}

// Notes the run in the listing that holds one of its instructions, if any does.
static bool assign(struct tw_selection *selection, size_t run, struct tw_image *image,
		   uint64_t address)
{
	uint32_t index = tw_image_symbol_at(image, address);
	if (index == TW_NO_SYMBOL)
		return true;
	const struct tw_symbol *symbols = tw_image_symbols(image, NULL);
	bool whole = covers_symbol(selection, image, index);
	if (!whole && !tw_selection_covers_copy(selection, image, address))
		return true;
	// A cold part that is named by itself is listed by itself.
	uint32_t owner = symbols[index].owner;
	owner = !whole || covers_symbol(selection, image, owner) ? owner : index;
	uint64_t *known = tw_map_insert(&selection->indexes, (uintptr_t)&symbols[owner]);
	struct tw_listing added = { .image = image, .symbol = owner, .only_copies = !whole };
	if (!known || (!*known && !tw_vec_push(selection->listings, added)))
		return false;
	*known = *known ? *known : selection->listings->len;
	__auto_type runs = &selection->listings->items[*known - 1].runs;
	return (runs->len && *tw_vec_last(runs) == run) || tw_vec_push(runs, run);
}

static bool add_cold_parts(struct tw_selection *selection, struct tw_image *image)
{
	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	for (uint32_t i = 0; i < count; i++) {
		const uint64_t *index =
			symbols[i].owner == i ? NULL
					      : tw_map_find(&selection->indexes,
							    (uintptr_t)&symbols[symbols[i].owner]);
		if (index && !tw_vec_push(&selection->listings->items[*index - 1].cold_parts, i))
			return false;
	}
	return true;
}

bool tw_select(struct tw_selection *selection, const struct tw_code_ranges *runs)
{
	for (size_t i = 0; i < runs->list.len; i++)
		for (struct tw_range_cursor steps = tw_range_begin(&runs->list.items[i]);
		     tw_range_next(&steps);)
			if (!assign(selection, i, steps.image, steps.address))
				return false;
	tw_cleanup(tw_map_free) struct tw_map images = { 0 };
	tw_vec_each(listing, selection->listings)
		if (!tw_map_find(&images, (uintptr_t)listing->image) &&
		    (!tw_map_insert(&images, (uintptr_t)listing->image) ||
		     !add_cold_parts(selection, listing->image)))
			return false;
	return true;
}

void tw_selection_free(struct tw_selection *selection)
{
	tw_map_free(&selection->verdicts);
	tw_map_free(&selection->indexes);
}
