/* disassemble.h: one symbol's instructions, with all that decides which of them may move.
 *
 * A probe needs a five-byte jump, so it displaces instructions, which then run in a stub. The way
 * from the original code into a moved instruction is its "door". */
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

struct tw_op {
	uint64_t address;
	uint64_t target; // of a direct branch, or of a RIP-relative operand
	// Probes, as sites; 0 for none.
	uint32_t on_arrival; // when coming through its door or from the instruction before
	uint32_t on_leaving; // before it leaves the function
	uint32_t on_calling; // as it enters a library
	// The two-byte branches to it, as a list through their indexes.
	uint32_t first_source, next_source;
	uint32_t target_index; // if it branches within the symbol
	// Where its stub lies in the block of code, and where past the probe at its arrival.
	uint32_t stub, stub_body;
	uint8_t len;
	uint8_t kind;            // enum tw_op_kind
	uint8_t displacement_at; // the offset of a RIP-relative operand's; or 0
	uint8_t door;            // the length of the jump that takes its place; or 0
	int16_t island;          // from its address to the long jump that a short door leads to
	bool is_short : 1;       // a branch that reaches only 127 bytes
	bool leaves : 1;         // a return or a tail call
	bool pinned : 1;         // it may be reached in a way that cannot be redirected
	bool fixed : 1;          // it cannot move
	bool dead : 1;           // padding
	bool moved : 1;
	bool redirected : 1; // it stays, but branches to a stub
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

// Whether the next instruction can follow directly; a call's return does not count.
static inline bool tw_op_falls_through(const struct tw_op *op)
{
	return !op->dead && (op->kind == TW_OP_PLAIN || op->kind == TW_OP_CONDITIONAL);
}

// Replaces the contents of `ops`. `*skip` says why the symbol must be left alone, if it must.
bool tw_body_read(struct tw_image *image, const struct tw_references *references,
		  const struct tw_symbol *symbol, tw_ops *ops, enum tw_skip *skip,
		  struct tw_error *err);

// Whether a symbol is entered by calls, and is not a part of a function that the compiler split
// off.
bool tw_symbol_is_called(struct tw_image *image, const struct tw_symbol *symbol);
