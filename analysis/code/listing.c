/* listing.c: finds the matching functions among the ranges that ran, decodes them, and adds each
 * range's count and time to its instructions. */
#include "analysis/code/listing.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "base/wording.h"
#include "image/dwarf/source.h"

#include <math.h>
#include <string.h>

enum { NOT_CACHED, NO_MATCH, MATCH };

struct listing_builder {
	const struct tw_filter *filter;
	struct tw_code_ranges ranges;
	// From a pointer to a symbol or an inlined copy, to MATCH or NO_MATCH.
	struct tw_map matches;
	struct tw_map listings; // from a pointer to a function's symbol, to its listing + 1
	struct tw_map executed; // keys: the addresses of the current listing that ran
	struct tw_map insns;    // from an address of the current listing to its index
};

static void free_builder(struct listing_builder *builder)
{
	tw_code_ranges_free(&builder->ranges);
	tw_map_free(&builder->matches);
	tw_map_free(&builder->listings);
	tw_map_free(&builder->executed);
	tw_map_free(&builder->insns);
}

// A PLT stub matches only if FUNC asks for it, by an '@' or by its address.
static bool symbol_matches(struct listing_builder *builder, struct tw_image *image, uint32_t index)
{
	const char *func = builder->filter->function;
	const struct tw_symbol *symbol = &tw_image_symbols(image, NULL)[index];
	uint64_t *cached = tw_map_insert(&builder->matches, (uintptr_t)symbol);
	if (cached && *cached)
		return *cached == MATCH;
	bool match =
		(symbol->kind != TW_SYMBOL_PLT || strchr(func, '@') || !strncmp(func, "0x", 2)) &&
		tw_image_symbol_matches(image, index, func);
	if (cached)
		*cached = match ? MATCH : NO_MATCH;
	return match;
}

static bool in_inlined_copy(struct listing_builder *builder, struct tw_image *image,
			    uint64_t address)
{
	uint64_t end;
	const struct tw_inlined *copy =
		builder->filter->inlined ? tw_image_inlined_at(image, address, &end) : NULL;
	uint64_t *cached = tw_map_insert(&builder->matches, (uintptr_t)copy);
	if (cached && *cached)
		return *cached == MATCH;
	while (copy && !tw_inlined_matches(copy, builder->filter->function))
		copy = copy->parent;
	if (cached)
		*cached = copy ? MATCH : NO_MATCH;
	return copy;
}

// Adds a range to the listing that one of its instructions belongs in, if there is one.
static bool assign(struct listing_builder *builder, size_t range, struct tw_image *image,
		   uint64_t address, tw_listings *out)
{
	uint32_t index = tw_image_symbol_at(image, address);
	if (index == TW_NO_SYMBOL)
		return true;
	const struct tw_symbol *symbols = tw_image_symbols(image, NULL);
	bool whole = symbol_matches(builder, image, index);
	if (!whole && !in_inlined_copy(builder, image, address))
		return true;
	// A cold part is listed with its function, unless FUNC names only the part.
	uint32_t owner = symbols[index].owner;
	owner = !whole || symbol_matches(builder, image, owner) ? owner : index;
	uint64_t *known = tw_map_insert(&builder->listings, (uintptr_t)&symbols[owner]);
	struct tw_listing added = { .image = image, .symbol = owner, .inlined_only = !whole };
	if (!known || (!*known && !tw_vec_push(out, added)))
		return false;
	*known = *known ? *known : out->len;
	__auto_type ranges = &out->items[*known - 1].ranges;
	return (ranges->len && *tw_vec_last(ranges) == range) || tw_vec_push(ranges, range);
}

// Gives each listing of an image its cold parts, in one pass over the symbols.
static bool add_cold_parts(struct listing_builder *builder, struct tw_image *image,
			   tw_listings *out)
{
	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	for (uint32_t i = 0; i < count; i++) {
		const uint64_t *index =
			tw_map_find(&builder->listings, (uintptr_t)&symbols[symbols[i].owner]);
		if (index && symbols[i].owner != i &&
		    !tw_vec_push(&out->items[*index - 1].cold_parts, i))
			return false;
	}
	return true;
}

// A linear sweep, which resynchronizes wherever the trace ran from inside a decoded instruction.
// That happens after data in the code, and where a jump skips a LOCK prefix.
static bool list_symbol(struct listing_builder *builder, struct tw_listing *listing,
			const struct tw_symbol *symbol)
{
	uint64_t end = symbol->address + symbol->size;
	bool follows = false;
	for (uint64_t address = symbol->address; address < end;) {
		struct tw_listed_insn entry = { .address = address, .begins_block = !follows };
		if (!tw_image_instruction(listing->image, address, &entry.insn))
			entry.insn = (struct tw_instruction){ .len = 1 };
		bool wanted = (address < end - symbol->padding ||
			       tw_map_find(&builder->executed, address)) &&
			      (!listing->inlined_only ||
			       in_inlined_copy(builder, listing->image, address));
		if (wanted && (!tw_map_set(&builder->insns, address, listing->insns.len) ||
			       !tw_vec_push(&listing->insns, entry)))
			return false;
		follows = wanted && entry.insn.kind == TW_INSN_PLAIN;
		while (++address < entry.address + entry.insn.len &&
		       !tw_map_find(&builder->executed, address))
			;
	}
	return true;
}

static bool list_code(struct listing_builder *builder, struct tw_listing *listing)
{
	tw_vec_each(range, &listing->ranges)
		for (struct tw_range_cursor cursor =
			     tw_range_begin(&builder->ranges.list.items[*range]);
		     tw_range_next(&cursor);)
			if (!tw_map_insert(&builder->executed, cursor.address))
				return false;
	const struct tw_symbol *symbols = tw_image_symbols(listing->image, NULL);
	bool ok = list_symbol(builder, listing, &symbols[listing->symbol]);
	tw_vec_each(part, &listing->cold_parts)
		ok = ok && list_symbol(builder, listing, &symbols[*part]);
	return ok;
}

static struct tw_listed_insn *insn_at(const struct listing_builder *builder,
				      const struct tw_listing *listing, uint64_t address)
{
	const uint64_t *index = tw_map_find(&builder->insns, address);
	return index ? &listing->insns.items[*index] : NULL;
}

static bool count_range(struct listing_builder *builder, struct tw_listing *listing,
			const struct tw_code_range *range)
{
	struct tw_listed_insn *entry = NULL;
	for (struct tw_range_cursor cursor = tw_range_begin(range); tw_range_next(&cursor);) {
		entry = insn_at(builder, listing, cursor.address);
		if (entry)
			entry->executions += range->executions;
	}
	if (entry && range->kind == TW_BRANCH_TAKEN)
		entry->taken += range->executions;
	if (!entry || !(range->flags & TW_BRANCH_INDIRECT) || range->kind == TW_BRANCH_RETURN)
		return true;
	struct tw_code_address to = range->to;
	struct tw_listed_insn *within =
		to.image == listing->image ? insn_at(builder, listing, to.address) : NULL;
	if (within)
		within->begins_block = true;
	struct tw_indirect_target target = { (size_t)(entry - listing->insns.items), to.image,
					     to.address, range->executions };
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

static void merge_targets(struct tw_listing *listing)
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
		struct tw_listed_insn *entry = &listing->insns.items[targets->items[kept].entry];
		entry->first_target = kept;
		entry->targets++;
	}
}

static double ratio(double part, double whole)
{
	return whole > 0 ? part / whole : NAN;
}

static bool form_blocks(struct listing_builder *builder, struct tw_listing *listing)
{
	tw_vec_each(entry, &listing->insns) {
		struct tw_listed_insn *target =
			entry->insn.target ? insn_at(builder, listing, entry->insn.target) : NULL;
		if (target)
			target->begins_block = true;
	}
	for (size_t i = 0; i < listing->insns.len; i++) {
		struct tw_listed_insn *entry = &listing->insns.items[i];
		// Counts also change where trace begins or ends, and where the unwinder lands.
		entry->begins_block |= i == 0 || entry->executions != entry[-1].executions;
		if (entry->begins_block &&
		    !tw_vec_push(&listing->blocks, (struct tw_basic_block){ .first = i }))
			return false;
		entry->block = listing->blocks.len - 1;
		listing->blocks.items[entry->block].instructions += entry->executions;
		listing->instructions += entry->executions;
		bool conditional = entry->insn.kind == TW_INSN_CONDITIONAL;
		entry->taken_share =
			ratio((double)entry->taken, conditional ? (double)entry->executions : 0);
	}
	return true;
}

// The trace has no times within a range, so its blocks share its time by their instruction counts.
static void time_range(const struct listing_builder *builder, struct tw_listing *listing,
		       const struct tw_code_range *range)
{
	struct tw_basic_block *block = NULL;
	uint32_t in_block = 0, in_listing = 0;
	struct tw_range_cursor cursor = tw_range_begin(range);
	for (bool more = true; more;) {
		more = tw_range_next(&cursor);
		const struct tw_listed_insn *entry =
			more ? insn_at(builder, listing, cursor.address) : NULL;
		struct tw_basic_block *next = entry ? &listing->blocks.items[entry->block] : NULL;
		if (block && next != block) {
			tw_code_cost_add(&block->cost, &range->cost,
					 (double)in_block / range->instructions);
			block->stalls += range->stalls;
			in_listing += in_block;
		}
		in_block = next == block ? in_block + 1 : 1;
		block = next;
	}
	tw_code_cost_add(&listing->cost, &range->cost, (double)in_listing / range->instructions);
}

static bool fill(struct listing_builder *builder, struct tw_listing *listing)
{
	const struct tw_code_range *ranges = builder->ranges.list.items;
	tw_map_free(&builder->executed);
	tw_map_free(&builder->insns);
	if (!list_code(builder, listing))
		return false;
	tw_vec_each(range, &listing->ranges)
		if (!count_range(builder, listing, &ranges[*range]))
			return false;
	merge_targets(listing);
	if (!form_blocks(builder, listing))
		return false;
	tw_vec_each(range, &listing->ranges)
		time_range(builder, listing, &ranges[*range]);
	return true;
}

static int by_cost(const void *a, const void *b)
{
	const struct tw_listing *first = a, *second = b;
	int order = TW_COMPARE(second->cost.time, first->cost.time);
	order = order ? order : strcmp(tw_image_name(first->image), tw_image_name(second->image));
	return order ? order : TW_COMPARE(first->symbol, second->symbol);
}

static void find_ratios(struct tw_listing *listing, enum tw_unit unit)
{
	listing->ipc = ratio((double)listing->instructions, listing->cost.cycles);
	tw_vec_each(block, &listing->blocks) {
		struct tw_code_cost *cost = &block->cost;
		double executions = (double)listing->insns.items[block->first].executions;
		block->share = ratio(cost->time, listing->cost.time);
		block->cycles_each = cost->cycles > 0 ? cost->cycles / executions : NAN;
		block->ipc = ratio((double)block->instructions, cost->cycles);
		block->stalled = block->stalls && cost->stall_time >= cost->time / 4 &&
				 cost->stall_time >= listing->cost.time / 50;
		// A clock that counts instructions is exact, even for a part of a range.
		if (unit == TW_UNIT_INSTRUCTIONS)
			cost->time_min = cost->time_max = cost->time;
	}
}

bool tw_listings_build(struct tw_timeline *timeline, const struct tw_filter *filter,
		       tw_listings *out, struct tw_error *err)
{
	tw_cleanup(free_builder) struct listing_builder builder = { .filter = filter };
	// Addresses tell what belongs to FUNC, so there is no need to find its calls.
	struct tw_filter all_code = *filter;
	all_code.function = NULL;
	if (!tw_code_ranges_count(timeline, &all_code, &builder.ranges, err))
		return false;
	for (size_t i = 0; i < builder.ranges.list.len; i++)
		for (struct tw_range_cursor at = tw_range_begin(&builder.ranges.list.items[i]);
		     tw_range_next(&at);)
			if (!assign(&builder, i, at.image, at.address, out))
				return tw_fail_memory(err);
	tw_cleanup(tw_map_free) struct tw_map images = { 0 };
	tw_vec_each(listing, out) {
		uint64_t *seen = tw_map_insert(&images, (uintptr_t)listing->image);
		if (!seen || (!(*seen)++ && !add_cold_parts(&builder, listing->image, out)) ||
		    !fill(&builder, listing))
			return tw_fail_memory(err);
		find_ratios(listing, tw_timeline_unit(timeline));
	}
	tw_vec_sort(out, by_cost);
	return out->len ||
	       tw_fail(err, TW_NOT_FOUND, TW_SEE_REPORT,
		       "no instruction of %s ran in the chosen trace", filter->function);
}

void tw_listings_free(tw_listings *listings)
{
	tw_vec_each(listing, listings) {
		tw_vec_free(&listing->cold_parts);
		tw_vec_free(&listing->ranges);
		tw_vec_free(&listing->insns);
		tw_vec_free(&listing->blocks);
		tw_vec_free(&listing->targets);
	}
	tw_vec_free(listings);
}
