/* symbols.h: the steps that build an image's table of symbols. Private to image/.
 *
 * Symbol tables, the PLT and .eh_frame each make claims on stretches of code. The claims are then
 * settled into symbols that tile the code, and the symbols are tied to each other. */
#pragma once

#include "image/internal.h"

// Of claims on one address, the first in this order decides the bounds.
enum tw_claim_source {
	TW_CLAIM_PLT,
	TW_CLAIM_FUNCTION,
	TW_CLAIM_LABEL, // a symbol with no type, as assembly leaves them
	TW_CLAIM_FRAME,
	TW_CLAIM_GUESS,
};

struct tw_claim {
	uint64_t address;
	uint64_t size;    // 0: unknown
	const char *name; // or null
	uint8_t source;   // enum tw_claim_source
	bool local, resolver;
	bool secondary; // weak, or kept only for old programs
};

typedef TW_VEC(struct tw_claim) tw_claims;

// A further name under which FUNC finds a symbol.
struct tw_alias {
	uint64_t address;
	const char *name;
};

struct tw_symbol_table {
	TW_VEC(struct tw_symbol) symbols;
	TW_VEC(struct tw_alias) aliases; // by address
	const char *_Atomic *shown;      // for each symbol, once it was asked for
	bool stripped;
};

// These return false when memory runs out. Claims must be sorted by address where they are read.
bool tw_claim_symbols(struct tw_image *image, tw_claims *claims, bool *stripped);
bool tw_claim_plt(struct tw_image *image, const tw_claims *symbols, tw_claims *claims);
// The claim whose name people know best, among the first and those with its address.
const struct tw_claim *tw_best_claim(const struct tw_claim *first, const struct tw_claim *end);
bool tw_tile(struct tw_image *image, const tw_claims *claims, struct tw_symbol_table *table);
bool tw_guess_functions(const struct tw_image *image, struct tw_symbol_table *table);
bool tw_tie_ifuncs(struct tw_image *image, struct tw_symbol_table *table);
bool tw_tie_cold_parts(struct tw_image *image, struct tw_symbol_table *table);

struct tw_symbol *tw_symbol_table_at(const struct tw_symbol_table *table, uint64_t address);
// The symbol that starts exactly there, or null.
struct tw_symbol *tw_symbol_table_entry(const struct tw_symbol_table *table, uint64_t address);
struct tw_cursor tw_symbol_code(const struct tw_image *image, const struct tw_symbol *symbol);
