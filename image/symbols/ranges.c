/* ranges.c: settles claims into symbols that cover each region of code exactly once. */
#include "image/instruction.h"
#include "image/symbols/symbols.h"

enum { FUNCTION_ALIGNMENT = 16 };

struct tiling {
	struct tw_image *image;
	struct tw_symbol_table *table;
	const struct tw_region *region;
	bool begun;       // the region has a symbol
	uint64_t claimed; // the end of the code whose bounds are known so far
};

static bool add(struct tiling *tiling, struct tw_symbol symbol)
{
	__auto_type symbols = &tiling->table->symbols;
	if (tiling->begun)
		tw_vec_last(symbols)->size = symbol.address - tw_vec_last(symbols)->address;
	tiling->begun = true;
	symbol.owner = (uint32_t)symbols->len;
	symbol.kind = tiling->region->kind;
	symbol.unnamed = !symbol.name;
	symbol.size = tiling->region->end - symbol.address;
	return tw_vec_push(symbols, symbol);
}

// Where real code begins between two addresses.
static uint64_t skip_padding(const struct tw_image *image, uint64_t at, uint64_t end)
{
	// This is by far the usual case, and looking would read every page of the code.
	if (end - at < FUNCTION_ALIGNMENT && end % FUNCTION_ALIGNMENT == 0)
		return end;
	while (at < end) {
		struct tw_cursor code = tw_image_cursor(image, at);
		struct tw_instruction insn;
		if (code.len && (code.data[0] == 0 || code.data[0] == 0xcc))
			at++;
		else if (code.len && code.data[0] != 0xf3 && // ENDBR is a function's own
			 tw_instruction_decode(code.data, TW_MIN(code.len, end - at), at,
					       tw_image_word_size(image) * 8, &insn) &&
			 insn.is_filler)
			at += insn.len;
		else
			break;
	}
	return at;
}

// Accounts for the code between what is claimed and `end`.
static bool fill(struct tiling *tiling, uint64_t end)
{
	uint64_t start = tiling->claimed;
	if (start >= end)
		return true;
	if (tiling->begun) {
		struct tw_symbol *last = tw_vec_last(&tiling->table->symbols);
		if (last->guessed || last->kind == TW_SYMBOL_PLT)
			return true;
		uint64_t code = skip_padding(tiling->image, start, end);
		last->padding = (uint32_t)TW_MIN(code - start, UINT32_MAX);
		start = code;
	}
	return start == end || add(tiling, (struct tw_symbol){ .address = start, .guessed = true });
}

static bool add_aliases(struct tiling *tiling, const struct tw_claim *first,
			const struct tw_claim *end, const char *name)
{
	for (const struct tw_claim *claim = first; claim < end; claim++)
		if (claim->name && claim->name != name && strcmp(claim->name, name) != 0 &&
		    !tw_vec_push(&tiling->table->aliases,
				 (struct tw_alias){ claim->address, claim->name }))
			return false;
	return true;
}

// Settles the claims on one address.
static bool settle(struct tiling *tiling, const struct tw_claim *first, const struct tw_claim *end)
{
	const struct tw_claim *best = tw_best_claim(first, end), *bounds = NULL;
	struct tw_symbol symbol = { .address = first->address, .name = best->name };
	for (const struct tw_claim *claim = first; claim < end; claim++) {
		symbol.resolver |= claim->resolver;
		if (claim->size && (!bounds || claim->source < bounds->source))
			bounds = claim;
	}
	// Only a function can begin inside another, as a second entry. It then takes the rest.
	if (symbol.address < tiling->claimed && best->source > TW_CLAIM_FUNCTION)
		return true;
	symbol.guessed =
		!bounds && symbol.address >= tiling->claimed && best->source != TW_CLAIM_PLT;
	if (!fill(tiling, symbol.address) || !add(tiling, symbol))
		return false;
	uint64_t size = bounds ? TW_MIN(bounds->size, tiling->region->end - symbol.address) : 0;
	tiling->claimed = TW_MAX(tiling->claimed, symbol.address + size);
	return add_aliases(tiling, first, end, symbol.name);
}

bool tw_tile(struct tw_image *image, const tw_claims *claims, struct tw_symbol_table *table)
{
	size_t at = 0;
	tw_vec_each(region, &image->regions) {
		struct tiling tiling = { image, table, region, false, region->start };
		while (at < claims->len && claims->items[at].address < region->end) {
			const struct tw_claim *first = &claims->items[at];
			while (at < claims->len && claims->items[at].address == first->address)
				at++;
			if (first->address >= region->start &&
			    !settle(&tiling, first, claims->items + at))
				return false;
		}
		if (!fill(&tiling, region->end))
			return false;
	}
	return true;
}
