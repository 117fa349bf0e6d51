/* instruction.h: decodes an x86 instruction's length and its effect on control flow and the
 * stack. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum tw_instruction_kind {
	TW_INSN_PLAIN,
	TW_INSN_CONDITIONAL, // LOOP and JRCXZ too
	TW_INSN_JUMP,
	TW_INSN_CALL,
	TW_INSN_INDIRECT_JUMP,
	TW_INSN_INDIRECT_CALL,
	TW_INSN_RETURN,
	TW_INSN_SYSCALL,  // SYSCALL and SYSENTER
	TW_INSN_SOFT_INT, // INT n, INT3, INT1 and INTO
	TW_INSN_FAR,      // every other far transfer
};

struct tw_instruction {
	uint64_t target; // of a direct branch
	uint8_t len;
	uint8_t kind;    // enum tw_instruction_kind
	bool repeats;    // a string instruction with a REP prefix
	bool loads_sp;   // gives the stack pointer a value that does not derive from itself or RBP
	bool writes_top; // a push, or a store to the top of the stack
	bool is_filler;  // a NOP or ENDBR
	bool returns;    // a RET, near or far, an IRET, a SYSRET or a SYSEXIT
	bool traps;      // UD1 or UD2, which are meant to be invalid
};

// `bits` is 16, 32 or 64. False if the bytes are no whole instruction.
bool tw_instruction_decode(const uint8_t *code, size_t len, uint64_t address, unsigned bits,
			   struct tw_instruction *out);

// The same, for one that Zydis has decoded already.
struct ZydisDecoder_;
struct ZydisDecoderContext_;
struct ZydisDecodedInstruction_;
void tw_instruction_describe(const struct ZydisDecoder_ *decoder,
			     const struct ZydisDecoderContext_ *context,
			     const struct ZydisDecodedInstruction_ *insn, uint64_t address,
			     struct tw_instruction *out);
