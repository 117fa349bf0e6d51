/* table.h: the steps that build an image's symbol table. Private to image/symbols.
 *
 * ELF symbol tables, the PLT and .eh_frame each give candidates for where functions start. The best
 * at each address becomes a symbol, so that symbols cover all code without overlap. Ifuncs and cold
 * parts are then linked to their functions. */
#pragma once

#include "image/elf/eh_frame.h"

// Among candidates at one address, the first source in this order decides the bounds.
enum tw_candidate_source {
	TW_CANDIDATE_PLT,
	TW_CANDIDATE_FUNCTION,
	TW_CANDIDATE_LABEL, // a symbol with no type, as assembly leaves them
	TW_CANDIDATE_FRAME,
	TW_CANDIDATE_GUESS,
};

struct tw_symbol_candidate {
	uint64_t address;
	uint64_t size;    // 0: unknown
	const char *name; // or null
	uint8_t source;   // enum tw_candidate_source
	bool local, resolver;
	bool secondary; // weak, or a hidden symbol version
};

typedef TW_VEC(struct tw_symbol_candidate) tw_symbol_candidates;

// Another name by which a symbol can be selected.
struct tw_alias {
	uint64_t address;
	const char *name;
};

struct tw_symbol_table {
	TW_VEC(struct tw_symbol) symbols;
	TW_VEC(struct tw_alias) aliases;    // by address
	const char *_Atomic *display_names; // one per symbol, filled in on first use
	bool stripped;
};

// These return false when memory runs out. Candidates given as input must be sorted by address.
bool tw_add_elf_candidates(struct tw_image *image, tw_symbol_candidates *candidates,
			   bool *stripped);
bool tw_add_go_candidates(struct tw_image *image, tw_symbol_candidates *candidates);
bool tw_add_kernel_candidates(struct tw_image *image, tw_symbol_candidates *candidates);
bool tw_add_plt_candidates(struct tw_image *image, const tw_symbol_candidates *symbols,
			   tw_symbol_candidates *candidates);
// The candidate with the best-known name, among `first` and those after it at the same address.
const struct tw_symbol_candidate *tw_best_candidate(const struct tw_symbol_candidate *first,
						    const struct tw_symbol_candidate *end);
bool tw_build_symbol_ranges(struct tw_image *image, const tw_symbol_candidates *candidates,
			    struct tw_symbol_table *table);
bool tw_guess_functions(const struct tw_image *image, struct tw_symbol_table *table);
void tw_mark_go_functions(struct tw_image *image, struct tw_symbol_table *symbols);
bool tw_link_ifuncs(struct tw_image *image, struct tw_symbol_table *table);
bool tw_link_cold_parts(struct tw_image *image, struct tw_symbol_table *table);
bool tw_link_block_sections(struct tw_image *image, struct tw_symbol_table *table);
// Whether more than a return address is on the stack where an FDE's code begins.
bool tw_starts_in_mid_frame(struct tw_image *image, const struct tw_fde *frame);
// In place of all these steps, for an image of generated code.
bool tw_build_generated_symbol(struct tw_image *image, struct tw_symbol_table *table);

static inline struct tw_symbol *tw_symbol_table_at(const struct tw_symbol_table *table,
						   uint64_t address)
{
	struct tw_symbol *symbol = tw_vec_at_or_before(&table->symbols, address);
	return symbol && address - symbol->address < symbol->size ? symbol : NULL;
}

// The symbol that starts exactly there, or null.
static inline struct tw_symbol *tw_symbol_table_entry(const struct tw_symbol_table *table,
						      uint64_t address)
{
	struct tw_symbol *symbol = tw_symbol_table_at(table, address);
	return symbol && symbol->address == address ? symbol : NULL;
}

static inline struct tw_cursor tw_symbol_code(const struct tw_image *image,
					      const struct tw_symbol *symbol)
{
	struct tw_cursor code = tw_image_cursor(image, symbol->address);
	code.len = TW_MIN(code.len, symbol->size - symbol->padding);
	return code;
}
