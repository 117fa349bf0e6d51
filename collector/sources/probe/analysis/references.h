/* references.h: finds every address in an image's code that anything refers to.
 *
 * A patch must not cover such an address. A false positive only costs room, so guesses err that
 * way. */
#pragma once

#include "base/vec.h"
#include "image/image.h"

#include <Zydis/Zydis.h>

enum tw_reference_kind {
	TW_REFERENCE_JUMP = 1 << 0,    // a direct branch from another symbol, or a landing pad
	TW_REFERENCE_POINTER = 1 << 1, // what may be a pointer, in data or as a constant
	TW_REFERENCE_TABLE = 1 << 2,   // what may be an entry of a relative jump table
	TW_REFERENCE_ADDRESS = 1 << 3, // code computes this address from its own
	TW_REFERENCE_READ = 1 << 4,    // code reads it as data
	TW_REFERENCE_RSEQ = 1 << 5, // part of a critical section, or an abort handler's signature
	TW_REFERENCE_GUESSED_JUMP = 1 << 6, // a direct branch from bytes that may be data
};

// A jump out of a symbol, straight to `target` or through a pointer that lies there.
struct tw_outward_jump {
	uint64_t symbol_address, target;
};

struct tw_references {
	uint64_t start, size;
	uint8_t *marks; // enum tw_reference_kind, for each byte
	TW_VEC(struct tw_outward_jump) jumps;
	TW_VEC(uint64_t) loads; // what code reads by its address, other than to branch or compare
};

bool tw_references_find(struct tw_image *image, struct tw_references *out);
void tw_references_free(struct tw_references *references);

static inline unsigned tw_references_at(const struct tw_references *references, uint64_t address)
{
	uint64_t offset = address - references->start;
	return offset < references->size ? references->marks[offset] : 0;
}

// For qsort and bsearch, on items whose first field is an address.
int tw_compare_addresses(const void *a, const void *b);

bool tw_decode(const uint8_t *code, size_t len, ZydisDecodedInstruction *out);

static inline bool tw_is_rip_relative(const ZydisDecodedInstruction *insn)
{
	return insn->attributes & ZYDIS_ATTRIB_HAS_MODRM && insn->raw.modrm.mod == 0 &&
	       insn->raw.modrm.rm == 5 && insn->raw.disp.size == 32;
}
