/* disassembly.h: an instruction as text, and what it reads from memory. */
#pragma once

#include "image/image.h"

enum tw_syntax { TW_SYNTAX_ATT, TW_SYNTAX_INTEL };

struct tw_disassembler {
	enum tw_syntax syntax;
	size_t handles[2]; // capstone's, for 64-bit and for 32-bit code
};

bool tw_disassembler_open(enum tw_syntax syntax, struct tw_disassembler *out, struct tw_error *err);
void tw_disassembler_close(struct tw_disassembler *disassembler);

struct tw_disassembled {
	char text[200];
	uint8_t len;      // 1 for a byte that begins no instruction
	bool loads;       // from an operand in memory; a pop or a return does not count
	bool compares;    // it only sets flags
	uint64_t slot;    // the address that it loads from, if that is fixed; else 0
	uint64_t pointer; // the address that a LEA or a MOV of a constant gives; else 0
};

// False only where the image has no bytes.
bool tw_disassemble(const struct tw_disassembler *disassembler, const struct tw_image *image,
		    uint64_t address, struct tw_disassembled *out);
