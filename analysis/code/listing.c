/* listing.c: decodes the chosen functions, and lays their runs over their code. */
#include "analysis/code/listing.h"

#include "analysis/code/selection.h"
#include "base/cleanup.h"

#include <string.h>

struct building {
	const struct tw_code_ranges *runs;
	struct tw_selection selection;
	struct tw_map executed; // of the listing in hand: the addresses that ran
	struct tw_map entries;  // of the listing in hand: from an address to its entry
};

static void free_building(struct building *building)
{
	tw_selection_free(&building->selection);
	tw_map_free(&building->executed);
	tw_map_free(&building->entries);
}

// Decodes from the start, but trusts the trace where it ran from the middle of an instruction: so
// it does after data in the code, and where a jump skips a LOCK prefix.
static bool list_symbol(struct building *building, struct tw_listing *listing,
			const struct tw_symbol *symbol)
{
	uint64_t end = symbol->address + symbol->size;
	bool follows = false;
	for (uint64_t address = symbol->address; address < end;) {
		struct tw_listed_insn entry = { .address = address, .begins_block = !follows };
		if (!tw_image_instruction(listing->image, address, &entry.insn))
			entry.insn = (struct tw_instruction){ .len = 1 };
		bool wanted =
			(address < end - symbol->padding ||
			 tw_map_find(&building->executed, address)) &&
			(!listing->only_copies ||
			 tw_selection_covers_copy(&building->selection, listing->image, address));
		if (wanted && (!tw_map_set(&building->entries, address, listing->entries.len) ||
			       !tw_vec_push(&listing->entries, entry)))
			return false;
		follows = wanted && entry.insn.kind == TW_INSN_PLAIN;
		while (++address < entry.address + entry.insn.len &&
		       !tw_map_find(&building->executed, address))
			;
	}
	return true;
}

static bool list_code(struct building *building, struct tw_listing *listing)
{
	tw_vec_each(run, &listing->runs)
		for (struct tw_range_cursor steps =
			     tw_range_begin(&building->runs->list.items[*run]);
		     tw_range_next(&steps);)
			if (!tw_map_insert(&building->executed, steps.address))
				return false;
	const struct tw_symbol *symbols = tw_image_symbols(listing->image, NULL);
	bool ok = list_symbol(building, listing, &symbols[listing->symbol]);
	tw_vec_each(part, &listing->cold_parts)
		ok = ok && list_symbol(building, listing, &symbols[*part]);
	return ok;
}

static struct tw_listed_insn *entry_at(const struct building *building,
				       const struct tw_listing *listing, uint64_t address)
{
	const uint64_t *index = tw_map_find(&building->entries, address);
	return index ? &listing->entries.items[*index] : NULL;
}

static bool count_run(struct building *building, struct tw_listing *listing,
		      const struct tw_code_range *run)
{
	struct tw_listed_insn *entry = NULL;
	for (struct tw_range_cursor steps = tw_range_begin(run); tw_range_next(&steps);) {
		entry = entry_at(building, listing, steps.address);
		if (entry)
			entry->executions += run->executions;
	}
	if (entry && run->kind == TW_BRANCH_TAKEN)
		entry->taken += run->executions;
	if (!entry || !(run->flags & TW_BRANCH_INDIRECT) || run->kind == TW_BRANCH_RETURN)
		return true;
	struct tw_location to = tw_view_locate(run->view, run->to);
	struct tw_listed_insn *within =
		to.image == listing->image ? entry_at(building, listing, to.address) : NULL;
	if (within)
		within->begins_block = true;
	struct tw_indirect_target target = { (size_t)(entry - listing->entries.items), to.image,
					     to.image ? to.address : run->to, run->executions };
	return tw_vec_push(&listing->targets, target);
}

static int by_destination(const void *a, const void *b)
{
	const struct tw_indirect_target *first = a, *second = b;
	int order = TW_COMPARE(first->entry, second->entry);
	order = order ? order : TW_COMPARE(first->address, second->address);
	return order ? order
		     : strcmp(first->image ? tw_image_name(first->image) : "",
			      second->image ? tw_image_name(second->image) : "");
}

static int by_count(const void *a, const void *b)
{
	const struct tw_indirect_target *first = a, *second = b;
	return first->entry == second->entry && first->count != second->count
		       ? TW_COMPARE(second->count, first->count)
		       : by_destination(a, b);
}

static void settle_targets(struct tw_listing *listing)
{
	__auto_type targets = &listing->targets;
	tw_vec_sort(targets, by_destination);
	size_t kept = 0;
	tw_vec_each(target, targets) {
		if (kept && by_destination(&targets->items[kept - 1], target) == 0)
			targets->items[kept - 1].count += target->count;
		else
			targets->items[kept++] = *target;
	}
	targets->len = kept;
	tw_vec_sort(targets, by_count);
	while (kept-- > 0) {
		struct tw_listed_insn *entry = &listing->entries.items[targets->items[kept].entry];
		entry->first_target = kept;
		entry->targets++;
	}
}

static bool form_blocks(struct building *building, struct tw_listing *listing)
{
	tw_vec_each(entry, &listing->entries) {
		struct tw_listed_insn *target =
			entry->insn.target ? entry_at(building, listing, entry->insn.target) : NULL;
		if (target)
			target->begins_block = true;
	}
	for (size_t i = 0; i < listing->entries.len; i++) {
		struct tw_listed_insn *entry = &listing->entries.items[i];
		// Counts also change where trace begins or ends, and where the unwinder lands.
		entry->begins_block |= i == 0 || entry->executions != entry[-1].executions;
		if (entry->begins_block &&
		    !tw_vec_push(&listing->blocks, (struct tw_basic_block){ .first = i }))
			return false;
		entry->block = listing->blocks.len - 1;
		listing->blocks.items[entry->block].len++;
		listing->blocks.items[entry->block].instructions += entry->executions;
		listing->instructions += entry->executions;
	}
	return true;
}

// Nothing tells where in a run its time went, so its blocks share it by their instructions.
static void time_run(const struct building *building, struct tw_listing *listing,
		     const struct tw_code_range *run)
{
	struct tw_basic_block *block = NULL;
	uint32_t in_block = 0, in_listing = 0;
	struct tw_range_cursor steps = tw_range_begin(run);
	for (bool more = true; more;) {
		more = tw_range_next(&steps);
		const struct tw_listed_insn *entry =
			more ? entry_at(building, listing, steps.address) : NULL;
		struct tw_basic_block *next = entry ? &listing->blocks.items[entry->block] : NULL;
		if (block && next != block) {
			tw_code_cost_add(&block->spent, &run->spent,
					 (double)in_block / run->instructions);
			block->stalls += run->stalls;
			in_listing += in_block;
		}
		in_block = next == block ? in_block + 1 : 1;
		block = next;
	}
	tw_code_cost_add(&listing->spent, &run->spent, (double)in_listing / run->instructions);
}

static bool fill(struct building *building, struct tw_listing *listing)
{
	const struct tw_code_range *runs = building->runs->list.items;
	tw_map_free(&building->executed);
	tw_map_free(&building->entries);
	if (!list_code(building, listing))
		return false;
	tw_vec_each(run, &listing->runs)
		if (!count_run(building, listing, &runs[*run]))
			return false;
	settle_targets(listing);
	if (!form_blocks(building, listing))
		return false;
	tw_vec_each(run, &listing->runs)
		time_run(building, listing, &runs[*run]);
	return true;
}

static int by_cost(const void *a, const void *b)
{
	const struct tw_listing *first = a, *second = b;
	int order = TW_COMPARE(second->spent.time, first->spent.time);
	order = order ? order : strcmp(tw_image_name(first->image), tw_image_name(second->image));
	return order ? order : TW_COMPARE(first->symbol, second->symbol);
}

bool tw_listings_build(const struct tw_code_ranges *runs, const char *func, bool inlined,
		       tw_listings *out, struct tw_error *err)
{
	tw_cleanup(free_building) struct building building = {
		.runs = runs, .selection = { .func = func, .inlined = inlined, .listings = out }
	};
	if (!tw_select(&building.selection, runs))
		return tw_fail_memory(err);
	tw_vec_each(listing, out)
		if (!fill(&building, listing))
			return tw_fail_memory(err);
	tw_vec_sort(out, by_cost);
	return true;
}

void tw_listings_free(tw_listings *listings)
{
	tw_vec_each(listing, listings) {
		tw_vec_free(&listing->cold_parts);
		tw_vec_free(&listing->runs);
		tw_vec_free(&listing->entries);
		tw_vec_free(&listing->blocks);
		tw_vec_free(&listing->targets);
	}
	tw_vec_free(listings);
}
