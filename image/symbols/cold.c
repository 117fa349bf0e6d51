/* cold.c: finds the cold parts that a compiler split from functions, and their owners.
 *
 * Compilers emit a cold part's FDE straight after its function's, and most linkers keep that order.
 * This works without symbols, and tells apart static functions of the same name. */
#include "base/map.h"
#include "image/elf/eh_frame.h"
#include "image/elf/unwind.h"
#include "image/symbols/long_jumps.h"
#include "image/symbols/name_prefetch.h"

enum jump_filter { ANY_JUMP, CONDITIONAL_JUMP };

static bool jumps_into(const struct tw_image *image, const struct tw_symbol *from,
		       const struct tw_symbol *into, enum jump_filter which)
{
	struct tw_long_jumps jumps = tw_long_jumps_in(image, from);
	for (struct tw_long_jump jump; tw_long_jumps_next(&jumps, &jump);)
		if (jump.target - into->address < into->size &&
		    (which == ANY_JUMP || jump.conditional))
			return true;
	return false;
}

// The length of the function's name in "name.cold" or "name.cold.3", or 0.
static size_t owner_name_len(const char *name)
{
	const char *suffix = strstr(name, ".cold");
	return suffix && (suffix[5] == '\0' || suffix[5] == '.') ? (size_t)(suffix - name) : 0;
}

static bool is_named_after(const struct tw_symbol *part, const struct tw_symbol *function)
{
	size_t len = owner_name_len(part->name);
	return !function->unnamed && !strncmp(function->name, part->name, len) &&
	       !function->name[len];
}

static bool is_in_mid_frame(struct tw_image *image, uint64_t address)
{
	int64_t size = tw_image_frame_size(image, address);
	return size != TW_FRAME_UNKNOWN && size != tw_image_word_size(image);
}

// A landing pad cannot have the offset 0, so gcc puts a NOP before one that starts a cold part. The
// unwind rules then begin after it.
bool tw_starts_in_mid_frame(struct tw_image *image, const struct tw_fde *frame)
{
	if (frame->signal)
		return false;
	if (frame->has_initial_rules)
		return is_in_mid_frame(image, frame->start);
	struct tw_cursor code = tw_image_cursor(image, frame->start);
	return frame->lsda && tw_cursor_le(&code, 1) == 0x90 &&
	       is_in_mid_frame(image, frame->start + 1);
}

// `before` is the function whose unwind entry precedes the symbol's, or null.
static bool is_cold(struct tw_image *image, const struct tw_symbol *symbol,
		    const struct tw_fde *frame, const struct tw_symbol *before)
{
	if (!symbol->unnamed) {
		size_t len = owner_name_len(symbol->name);
		if (len == 0 || symbol->name[len + strlen(".cold")] == '\0')
			return len > 0;
		// "name.cold.N" is ambiguous: a real function from LLVM, a cold part from gcc 8.
	}
	if (!before)
		return false;
	bool adjacent = symbol->address == before->address + before->size;
	// No jump leads to a part that holds only landing pads.
	if (tw_starts_in_mid_frame(image, frame))
		return (frame->lsda && !adjacent &&
			tw_image_fde_at(image, before->address)->lsda) ||
		       jumps_into(image, before, symbol, ANY_JUMP);
	// The cold part of a function with no stack frame looks like a function itself. But it is
	// not adjacent and is reached by a conditional jump, which gcc never uses for a tail call.
	return !adjacent && jumps_into(image, before, symbol, CONDITIONAL_JUMP);
}

// For code whose FDEs are missing or reordered. `unowned` maps the hash of an owner's name to a
// cold part, and `next` chains the other parts of that name. Both hold indexes plus one.
static void assign_owners(const struct tw_image *image, struct tw_symbol_table *table,
			  const struct tw_map *unowned, const uint32_t *next)
{
	enum { MAX_SAME_NAME = 64 };
	tw_vec_each(function, &table->symbols) {
		if (function->kind != TW_SYMBOL_FUNCTION || function->unnamed)
			continue;
		const uint64_t *first =
			tw_map_find(unowned, tw_hash_bytes(function->name, strlen(function->name)));
		uint64_t link = first ? *first : 0;
		for (size_t tried = 0; link && tried < MAX_SAME_NAME;
		     tried++, link = next[link - 1]) {
			struct tw_symbol *part = &table->symbols.items[link - 1];
			if (part->owner == link - 1 || jumps_into(image, function, part, ANY_JUMP))
				part->owner = function->owner;
		}
	}
}

static bool link_by_name(const struct tw_image *image, struct tw_symbol_table *table)
{
	tw_cleanup(tw_map_free) struct tw_map unowned = { 0 };
	tw_cleanup(tw_vec_free) TW_VEC(uint32_t) next = { 0 };
	for (uint32_t i = 0; i < table->symbols.len; i++) {
		const struct tw_symbol *part = &table->symbols.items[i];
		if (part->kind != TW_SYMBOL_COLD || part->owner != i)
			continue;
		uint64_t *first = tw_map_insert(
			&unowned, tw_hash_bytes(part->name, owner_name_len(part->name)));
		if (!first || !tw_vec_fill(&next, table->symbols.len))
			return false;
		next.items[i] = (uint32_t)*first;
		*first = i + 1;
	}
	if (next.items)
		assign_owners(image, table, &unowned, next.items);
	return true;
}

bool tw_link_cold_parts(struct tw_image *image, struct tw_symbol_table *table)
{
	const tw_fdes *frames = tw_image_fdes(image);
	size_t at = 0;
	tw_vec_each(symbol, &table->symbols) {
		tw_prefetch_name(table->symbols.items, table->symbols.len,
				 symbol - table->symbols.items);
		if (symbol->kind != TW_SYMBOL_FUNCTION ||
		    (!symbol->unnamed && !owner_name_len(symbol->name)))
			continue;
		while (at < frames->len && frames->items[at].start < symbol->address)
			at++;
		const struct tw_fde *frame =
			at < frames->len && frames->items[at].start == symbol->address
				? &frames->items[at]
				: NULL;
		const struct tw_symbol *before =
			frame ? tw_symbol_table_entry(table, frame->previous) : NULL;
		if (before && (before == symbol || before->kind != TW_SYMBOL_FUNCTION))
			before = NULL;
		if (is_cold(image, symbol, frame, before)) {
			symbol->kind = TW_SYMBOL_COLD;
			if (before && (symbol->unnamed || is_named_after(symbol, before) ||
				       jumps_into(image, before, symbol, ANY_JUMP)))
				symbol->owner = before->owner;
		}
	}
	return link_by_name(image, table);
}
