/* ranges.c: turns candidates into symbols that cover each code region exactly once. */
#include "image/instruction.h"
#include "image/symbols/table.h"

enum { FUNCTION_ALIGNMENT = 16 };

struct range_builder {
	struct tw_image *image;
	struct tw_symbol_table *table;
	const struct tw_code_region *region;
	bool has_symbol;    // in this region
	uint64_t known_end; // the end of the code whose bounds are known so far
};

static bool add(struct range_builder *builder, struct tw_symbol symbol)
{
	__auto_type symbols = &builder->table->symbols;
	if (builder->has_symbol)
		tw_vec_last(symbols)->size = symbol.address - tw_vec_last(symbols)->address;
	builder->has_symbol = true;
	symbol.owner = (uint32_t)symbols->len;
	symbol.kind = builder->region->kind;
	symbol.unnamed = !symbol.name;
	symbol.size = builder->region->end - symbol.address;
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
		else if (code.len && code.data[0] != 0xf3 && // ENDBR belongs to the function
			 tw_instruction_decode(code.data, TW_MIN(code.len, end - at), at,
					       tw_image_word_size(image) * 8, &insn) &&
			 insn.is_filler)
			at += insn.len;
		else
			break;
	}
	return at;
}

// Covers the gap from `known_end` to `end`, as padding or else as a guessed symbol.
static bool fill_gap(struct range_builder *builder, uint64_t end)
{
	uint64_t start = builder->known_end;
	if (start >= end)
		return true;
	if (builder->has_symbol) {
		struct tw_symbol *last = tw_vec_last(&builder->table->symbols);
		if (last->guessed || last->kind == TW_SYMBOL_PLT)
			return true;
		uint64_t code = skip_padding(builder->image, start, end);
		last->padding = (uint32_t)TW_MIN(code - start, UINT32_MAX);
		start = code;
	}
	return start == end ||
	       add(builder, (struct tw_symbol){ .address = start, .guessed = true });
}

static bool add_aliases(struct range_builder *builder, const struct tw_symbol_candidate *first,
			const struct tw_symbol_candidate *end, const char *name)
{
	for (const struct tw_symbol_candidate *candidate = first; candidate < end; candidate++)
		if (candidate->name && candidate->name != name &&
		    strcmp(candidate->name, name) != 0 &&
		    !tw_vec_push(&builder->table->aliases,
				 (struct tw_alias){ candidate->address, candidate->name }))
			return false;
	return true;
}

// Makes a symbol from the candidates at one address.
static bool add_best_candidate(struct range_builder *builder,
			       const struct tw_symbol_candidate *first,
			       const struct tw_symbol_candidate *end)
{
	const struct tw_symbol_candidate *best = tw_best_candidate(first, end), *bounds = NULL;
	struct tw_symbol symbol = { .address = first->address,
				    .name = best->name,
				    .is_label = best->source == TW_CANDIDATE_LABEL };
	for (const struct tw_symbol_candidate *candidate = first; candidate < end; candidate++) {
		symbol.resolver |= candidate->resolver;
		if (candidate->size && (!bounds || candidate->source < bounds->source))
			bounds = candidate;
	}
	// Only a function symbol may start inside another, as a second entry point. It then gets
	// the rest of that range.
	if (symbol.address < builder->known_end && best->source > TW_CANDIDATE_FUNCTION)
		return true;
	symbol.guessed =
		!bounds && symbol.address >= builder->known_end && best->source != TW_CANDIDATE_PLT;
	if (!fill_gap(builder, symbol.address) || !add(builder, symbol))
		return false;
	uint64_t size = bounds ? TW_MIN(bounds->size, builder->region->end - symbol.address) : 0;
	builder->known_end = TW_MAX(builder->known_end, symbol.address + size);
	return add_aliases(builder, first, end, symbol.name);
}

bool tw_build_symbol_ranges(struct tw_image *image, const tw_symbol_candidates *candidates,
			    struct tw_symbol_table *table)
{
	if (!tw_vec_reserve(&table->symbols, candidates->len))
		return false;
	size_t at = 0;
	tw_vec_each(region, &image->regions) {
		struct range_builder builder = { image, table, region, false, region->start };
		while (at < candidates->len && candidates->items[at].address < region->end) {
			const struct tw_symbol_candidate *first = &candidates->items[at];
			while (at < candidates->len &&
			       candidates->items[at].address == first->address)
				at++;
			if (first->address >= region->start &&
			    !add_best_candidate(&builder, first, candidates->items + at))
				return false;
		}
		if (!fill_gap(&builder, region->end))
			return false;
	}
	return true;
}
