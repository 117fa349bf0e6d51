/* disassemble.h: decodes one symbol, and refuses it unless all its control flow is understood.
 *
 * A probe needs a five-byte jump, so it displaces instructions, which then run in a stub. The
 * "patch jump" leads from the original code to the moved copy of an instruction. */
#pragma once

#include "base/vec.h"
#include "collector/sources/probe/analysis/references.h"
#include "recording/format/probe.h"

enum tw_op_kind {
	TW_OP_PLAIN,
	TW_OP_CONDITIONAL,
	TW_OP_JUMP,
	TW_OP_CALL,
	TW_OP_INDIRECT_JUMP,
	TW_OP_INDIRECT_CALL,
	TW_OP_RETURN,
	TW_OP_TRAP, // nothing runs after it
};

#define TW_NO_OP UINT32_MAX

enum { TW_JUMP_BYTES = 5, TW_SHORT_JUMP_BYTES = 2 };

struct tw_op {
	uint64_t address;
	// Of a direct branch, a RIP-relative operand, or an exit by falling through.
	uint64_t target;
	// Probes, as sites; 0 for none.
	uint32_t on_arrival; // on arrival by its patch jump or from the previous instruction
	uint32_t on_exit;    // before it leaves the function
	uint32_t on_call;    // as it enters a library
	// The short branches to it, as a linked list of indexes.
	uint32_t first_source, next_source;
	uint32_t target_index; // if it branches within the symbol
	// Offsets in the code block: of its stub, of the code after the `on_arrival` probe, and of
	// the `on_exit` and `on_call` probes.
	uint32_t stub, stub_body, stub_action;
	uint8_t len;
	uint8_t kind;            // enum tw_op_kind
	uint8_t displacement_at; // the offset of a RIP-relative displacement, or 0
	uint8_t jump_len;        // the length of its patch jump, or 0
	int16_t island;          // the distance to the branch island of a short patch jump
	bool is_short : 1;       // a branch that reaches only 127 bytes
	bool exits : 1;          // a return or a tail call
	bool entry_point : 1;    // it may be reached in a way that cannot be redirected
	bool starts_symbol : 1;
	bool immovable : 1;
	bool branch_target : 1; // of a jump within the symbol
	bool is_padding : 1;
	bool is_zero_fill : 1; // padding that is no instruction
	bool moved : 1;
	bool redirected : 1; // it stays, but branches to a stub
	bool unused : 1;     // its patch has come off again: see plan/unused.h
};

typedef TW_VEC(struct tw_op) tw_ops;

static inline bool tw_op_is_call(const struct tw_op *op)
{
	return op->kind == TW_OP_CALL || op->kind == TW_OP_INDIRECT_CALL;
}

static inline bool tw_op_is_direct(const struct tw_op *op)
{
	return op->kind == TW_OP_CONDITIONAL || op->kind == TW_OP_JUMP || op->kind == TW_OP_CALL;
}

// Whether `target` is where control goes when it leaves the function there.
static inline bool tw_op_has_exit_target(const struct tw_op *op)
{
	return tw_op_is_direct(op) || (op->kind == TW_OP_PLAIN && op->exits);
}

// Whether the next instruction can follow directly; a call's return does not count.
static inline bool tw_op_falls_through(const struct tw_op *op)
{
	return !op->is_padding && (op->kind == TW_OP_PLAIN || op->kind == TW_OP_CONDITIONAL);
}

// Decodes one instruction on its own. False if the bytes are none.
bool tw_decode_op(const uint8_t *code, size_t len, uint64_t address, struct tw_op *out);

// Replaces the contents of `ops`. `*skip` says why the symbol must be left alone, if it must.
bool tw_disassemble_symbol(struct tw_image *image, const struct tw_references *references,
			   const struct tw_symbol *symbol, tw_ops *ops, enum tw_skip *skip);

// Whether a symbol is entered by calls, unlike a cold part that the compiler split off.
bool tw_symbol_is_called(struct tw_image *image, const struct tw_symbol *symbol);
