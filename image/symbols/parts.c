/* parts.c: finds the parts of functions whose basic blocks lie in sections of their own, as clang's
 * -fbasic-block-sections and Propeller leave them.
 *
 * Unlike a cold part, such a part may be reached from another part, through a jump table or by
 * falling into it. It shows itself in one of two ways. Its FDE defines the CFA afresh, because it
 * cannot rely on the state after a call. Or its symbol is a label, named after its function.
 *
 * This also finds the cold parts whose FDEs a linker such as mold has moved from their functions'.
 */
#include "base/map.h"
#include "image/elf/eh_frame.h"
#include "image/symbols/long_jumps.h"

enum { FILTER_SIZE = 1 << 14 };

struct part_search {
	struct tw_image *image;
	struct tw_symbol_table *table;
	struct tw_map unowned;       // from the address of a possible part to its index
	TW_VEC(uint32_t) unexplored; // symbols whose jumps may lead to more parts
	size_t owned;
	bool may_be_part[FILTER_SIZE]; // by the low bits of an address; spares most lookups
};

static struct tw_symbol *symbol_of(const struct part_search *search, uint64_t index)
{
	return &search->table->symbols.items[index];
}

static const struct tw_fde *frame_of(struct tw_image *image, const struct tw_symbol *symbol)
{
	const struct tw_fde *frame = tw_image_fde_at(image, symbol->address);
	return frame && frame->start == symbol->address ? frame : NULL;
}

// No name in source code has a dot.
static bool has_made_up_name(const struct tw_symbol *symbol)
{
	return symbol->unnamed || strchr(symbol->name, '.');
}

static bool find_possible_parts(struct part_search *search)
{
	const tw_fdes *frames = tw_image_fdes(search->image);
	tw_vec_each(frame, frames) {
		const struct tw_symbol *symbol =
			frame->has_initial_rules && !frame->signal
				? tw_symbol_table_entry(search->table, frame->start)
				: NULL;
		if (symbol && symbol->kind == TW_SYMBOL_FUNCTION && has_made_up_name(symbol) &&
		    (frame->defines_cfa || tw_starts_in_mid_frame(search->image, frame)) &&
		    !tw_map_set(&search->unowned, symbol->address, symbol->owner))
			return false;
	}
	tw_vec_each(symbol, &search->table->symbols)
		if (symbol->is_label && !symbol->guessed && symbol->kind == TW_SYMBOL_FUNCTION &&
		    has_made_up_name(symbol) &&
		    !tw_map_set(&search->unowned, symbol->address, symbol->owner))
			return false;
	return true;
}

static bool assign(struct part_search *search, struct tw_symbol *part, uint32_t owner)
{
	uint32_t index = part - search->table->symbols.items;
	tw_map_remove(&search->unowned, part->address);
	part->kind = TW_SYMBOL_COLD;
	part->owner = owner;
	search->owned++;
	return tw_vec_push(&search->unexplored, index);
}

static bool is_unowned(const struct part_search *search, const struct tw_symbol *symbol)
{
	return tw_map_find(&search->unowned, symbol->address);
}

// Jumps between sections always have 32-bit displacements.
static bool follow_jumps(struct part_search *search, const struct tw_symbol *from)
{
	struct tw_long_jumps jumps = tw_long_jumps_in(search->image, from);
	for (struct tw_long_jump jump; tw_long_jumps_next(&jumps, &jump);) {
		const uint64_t *index = search->may_be_part[jump.target % FILTER_SIZE]
						? tw_map_find(&search->unowned, jump.target)
						: NULL;
		if (index && !assign(search, symbol_of(search, *index), from->owner))
			return false;
	}
	return true;
}

static bool explore(struct part_search *search)
{
	while (search->unexplored.len && search->unowned.len)
		if (!follow_jumps(
			    search,
			    symbol_of(search, search->unexplored.items[--search->unexplored.len])))
			return false;
	return true;
}

static bool assign_by_jumps(struct part_search *search)
{
	tw_map_each(slot, &search->unowned)
		search->may_be_part[slot->key % FILTER_SIZE] = true;
	tw_vec_each(symbol, &search->table->symbols)
		if (search->unowned.len && symbol->kind != TW_SYMBOL_PLT &&
		    !is_unowned(search, symbol) &&
		    (!follow_jumps(search, symbol) || !explore(search)))
			return false;
	return true;
}

// `functions` maps the hash of a name to a symbol, or to TW_NO_SYMBOL if several have it.
static uint32_t named_owner(const struct tw_map *functions, const char *name)
{
	for (size_t len = strlen(name); len-- > 1;) {
		const uint64_t *index =
			name[len] == '.' ? tw_map_find(functions, tw_hash_bytes(name, len)) : NULL;
		if (index)
			return *index;
	}
	return TW_NO_SYMBOL;
}

static bool has_named_part(const struct part_search *search)
{
	tw_map_each(slot, &search->unowned)
		if (!symbol_of(search, slot->value)->unnamed)
			return true;
	return false;
}

static bool assign_by_name(struct part_search *search)
{
	if (!has_named_part(search))
		return true;
	tw_cleanup(tw_map_free) struct tw_map functions = { 0 };
	tw_vec_each(symbol, &search->table->symbols) {
		if (symbol->unnamed || symbol->kind != TW_SYMBOL_FUNCTION ||
		    is_unowned(search, symbol))
			continue;
		uint64_t hash = tw_hash_bytes(symbol->name, strlen(symbol->name));
		if (!tw_map_set(&functions, hash,
				tw_map_find(&functions, hash) ? TW_NO_SYMBOL : symbol->owner))
			return false;
	}
	tw_vec_each(symbol, &search->table->symbols) {
		uint32_t owner = !symbol->unnamed && is_unowned(search, symbol)
					 ? named_owner(&functions, symbol->name)
					 : TW_NO_SYMBOL;
		if (owner != TW_NO_SYMBOL && !assign(search, symbol, owner))
			return false;
	}
	return true;
}

// What is left is reached through jump tables or by the unwinder. The compiler emits the FDEs of a
// function's parts one after another.
static bool assign_by_order(struct part_search *search)
{
	tw_cleanup(tw_map_free) struct tw_map following = { 0 };
	tw_map_each(slot, &search->unowned) {
		const struct tw_fde *frame =
			frame_of(search->image, symbol_of(search, slot->value));
		if (frame && frame->defines_cfa &&
		    !tw_map_set(&following, frame->previous, slot->value))
			return false;
	}
	tw_map_each(slot, &following) {
		const struct tw_symbol *before = tw_symbol_table_entry(search->table, slot->key);
		if (!before || is_unowned(search, before) || before->kind == TW_SYMBOL_PLT)
			continue;
		for (const uint64_t *next = &slot->value;
		     next && is_unowned(search, symbol_of(search, *next));
		     next = tw_map_find(&following, symbol_of(search, *next)->address))
			if (!assign(search, symbol_of(search, *next), before->owner))
				return false;
	}
	return explore(search);
}

// A cold part may have been given to a symbol that has turned out to be a part itself.
static void find_outermost_owners(struct tw_symbol_table *table)
{
	enum { LONGEST_CHAIN = 16 };
	tw_vec_each(symbol, &table->symbols)
		for (int i = 0; i < LONGEST_CHAIN; i++)
			symbol->owner = table->symbols.items[symbol->owner].owner;
}

// Makes one symbol of each run of adjacent parts of a function. A part may be a single byte, which
// leaves no room for a probe.
static bool merge_adjacent(struct tw_symbol_table *table)
{
	tw_cleanup(tw_free) uint32_t *moved_to = calloc(table->symbols.len, sizeof(*moved_to));
	if (!moved_to)
		return false;
	size_t kept = 0;
	tw_vec_each(symbol, &table->symbols) {
		struct tw_symbol *last = kept ? &table->symbols.items[kept - 1] : NULL;
		if (last && symbol->kind == TW_SYMBOL_COLD && symbol->owner == last->owner &&
		    symbol->address == last->address + last->size) {
			last->size += symbol->size;
			last->padding = symbol->padding;
		} else {
			table->symbols.items[kept++] = *symbol;
		}
		moved_to[symbol - table->symbols.items] = kept - 1;
	}
	table->symbols.len = kept;
	tw_vec_each(symbol, &table->symbols)
		symbol->owner = moved_to[symbol->owner];
	return true;
}

static void search_free(struct part_search *search)
{
	tw_map_free(&search->unowned);
	tw_vec_free(&search->unexplored);
}

bool tw_link_block_sections(struct tw_image *image, struct tw_symbol_table *table)
{
	tw_cleanup(search_free) struct part_search search = { .image = image, .table = table };
	if (!find_possible_parts(&search))
		return false;
	if (!search.unowned.len)
		return true;
	if (!assign_by_name(&search) || !assign_by_jumps(&search))
		return false;
	// Otherwise they are hand-written functions.
	if (!search.owned)
		return true;
	if (!assign_by_order(&search))
		return false;
	find_outermost_owners(table);
	return merge_adjacent(table);
}
