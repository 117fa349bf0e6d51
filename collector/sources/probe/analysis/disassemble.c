#include "collector/sources/probe/analysis/disassemble.h"

#include "collector/sources/probe/analysis/rseq.h"
#include "image/elf/unwind.h"

#include <string.h>

struct symbol_code {
	struct tw_image *image;
	const struct tw_references *references;
	const struct tw_symbol *symbol;
	const uint8_t *code;
	uint64_t end; // without the padding
	tw_ops *ops;
};

// Whether only the return address is on the function's stack there, as far as the CFI tells.
static bool has_no_frame(struct tw_image *image, uint64_t address)
{
	int64_t frame = tw_image_frame_size(image, address);
	return frame == 8 || frame == TW_FRAME_UNKNOWN;
}

bool tw_symbol_is_called(struct tw_image *image, const struct tw_symbol *symbol)
{
	if (symbol->kind != TW_SYMBOL_FUNCTION)
		return symbol->kind == TW_SYMBOL_PLT;
	return has_no_frame(image, symbol->address);
}

static bool uses_stack_pointer(const ZydisDecodedInstruction *insn)
{
	if (insn->raw.modrm.rm != 4 || insn->raw.rex.B)
		return false;
	return insn->raw.modrm.mod == 3 || insn->raw.sib.base == 4;
}

static void classify_branch(const ZydisDecodedInstruction *insn, struct tw_op *op)
{
	bool direct = insn->raw.imm[0].is_relative;
	bool is_call = insn->mnemonic == ZYDIS_MNEMONIC_CALL;
	if (direct) {
		op->target = op->address + op->len + insn->raw.imm[0].value.s;
		op->is_short = insn->raw.imm[0].size == 8;
	}
	if (is_call || insn->mnemonic == ZYDIS_MNEMONIC_JMP) {
		op->kind = direct ? (is_call ? TW_OP_CALL : TW_OP_JUMP)
				  : (is_call ? TW_OP_INDIRECT_CALL : TW_OP_INDIRECT_JUMP);
		// A moved call pushes its return address first, which would shift such an operand.
		op->immovable |= !direct && (insn->raw.modrm.reg & 1 || // far
					     (is_call && uses_stack_pointer(insn)));
	} else {
		// LOOP, JRCXZ and XBEGIN have no long form, or must stay where they are.
		op->kind = TW_OP_CONDITIONAL;
		op->immovable |= (insn->opcode & 0xf0) != (op->is_short ? 0x70 : 0x80);
	}
}

static struct tw_op classify(const ZydisDecodedInstruction *insn, uint64_t address)
{
	struct tw_op op = {
		.address = address,
		.len = insn->length,
		.first_source = TW_NO_OP,
		.target_index = TW_NO_OP,
	};
	if (tw_is_rip_relative(insn)) {
		op.displacement_at = insn->raw.disp.offset;
		op.target = address + op.len + insn->raw.disp.value;
		op.immovable = insn->address_width != 64;
	}
	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_RET:
		op.kind = TW_OP_RETURN;
		op.exits = true;
		break;
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_HLT:
		op.kind = TW_OP_TRAP;
		op.immovable = true;
		break;
	// The kernel, a handler or a thread's cancellation looks at the address of these.
	case ZYDIS_MNEMONIC_SYSCALL:
	case ZYDIS_MNEMONIC_SYSENTER:
	case ZYDIS_MNEMONIC_INT:
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_INT3:
		op.immovable = true;
		break;
	default:
		if (insn->raw.imm[0].is_relative || insn->mnemonic == ZYDIS_MNEMONIC_CALL ||
		    insn->mnemonic == ZYDIS_MNEMONIC_JMP)
			classify_branch(insn, &op);
	}
	// Only a candidate so far; find_padding decides.
	op.is_padding =
		insn->mnemonic == ZYDIS_MNEMONIC_NOP || insn->mnemonic == ZYDIS_MNEMONIC_INT3;
	return op;
}

bool tw_decode_op(const uint8_t *code, size_t len, uint64_t address, struct tw_op *out)
{
	ZydisDecodedInstruction insn;
	if (!tw_decode(code, len, &insn))
		return false;
	*out = classify(&insn, address);
	return true;
}

// Finds the abort handler of a critical section whose descriptor is filled in at run time.
static bool follows_rseq_signature(const struct symbol_code *body, uint64_t at, unsigned marks)
{
	size_t len = strlen(TW_RSEQ_SIGNATURE);
	return marks && at >= len && !memcmp(body->code + at - len, TW_RSEQ_SIGNATURE, len);
}

// mold pads with zeros, up to an aligned address. They are a single filler here.
static bool find_zero_fill(const struct symbol_code *body, uint64_t at, struct tw_op *out)
{
	enum { ALIGNMENT = 16 };
	static const uint8_t zeros[ALIGNMENT];
	uint64_t address = body->symbol->address + at, len = ALIGNMENT - address % ALIGNMENT;
	const struct tw_op *before = at ? tw_vec_last(body->ops) : NULL;
	if (body->code[at] || !before || tw_op_falls_through(before) || tw_op_is_call(before) ||
	    len > body->symbol->size - at || memcmp(body->code + at, zeros, len) != 0)
		return false;
	*out = (struct tw_op){ .address = address,
			       .len = len,
			       .first_source = TW_NO_OP,
			       .target_index = TW_NO_OP,
			       .is_padding = true,
			       .is_zero_fill = true };
	return true;
}

// Decodes the symbol, then its padding up to the first byte that is no filler or is referred to.
static bool decode(struct symbol_code *body, enum tw_skip *skip)
{
	const struct tw_symbol *symbol = body->symbol;
	for (uint64_t at = 0; at < symbol->size;) {
		uint64_t address = symbol->address + at;
		struct tw_op op;
		if (!find_zero_fill(body, at, &op) &&
		    !tw_decode_op(body->code + at, symbol->size - at, address, &op)) {
			*skip = address < body->end ? TW_SKIP_UNDECODABLE : TW_SKIP_NONE;
			return true;
		}
		unsigned inside = 0;
		for (unsigned i = 1; i < op.len; i++)
			inside |= tw_references_at(body->references, address + i);
		unsigned marks = tw_references_at(body->references, address);
		unsigned as_data = TW_REFERENCE_READ | TW_REFERENCE_ADDRESS;
		if (address >= body->end) {
			if (!op.is_padding ||
			    (marks | inside) & (as_data | TW_REFERENCE_JUMP |
						TW_REFERENCE_GUESSED_JUMP | TW_REFERENCE_RSEQ))
				return true;
			marks = 0;
		}
		if ((inside | marks) & TW_REFERENCE_RSEQ || follows_rseq_signature(body, at, marks))
			*skip = TW_SKIP_RESTARTABLE;
		else if ((inside | marks) & TW_REFERENCE_READ ||
			 (inside | (at ? marks : 0)) & as_data)
			*skip = TW_SKIP_HOLDS_DATA;
		else if (inside & TW_REFERENCE_JUMP)
			*skip = TW_SKIP_UNKNOWN_JUMPS;
		if (*skip)
			return true;
		op.starts_symbol = !at;
		op.entry_point = marks || !at;
		// A function that only traps has nothing else to move for its entry probe.
		op.immovable &= at || op.kind != TW_OP_TRAP;
		if (!tw_vec_push(body->ops, op))
			return false;
		at += op.len;
	}
	return true;
}

// The instruction that holds an address of the symbol.
static struct tw_op *op_holding(const tw_ops *ops, uint64_t address)
{
	size_t low = 0, high = ops->len;
	while (high - low > 1) {
		size_t middle = (low + high) / 2;
		*(ops->items[middle].address <= address ? &low : &high) = middle;
	}
	return &ops->items[low];
}

// Links each branch within the symbol to its target.
static enum tw_skip link_branches(const struct symbol_code *body)
{
	tw_vec_each(op, body->ops) {
		if (!tw_op_is_direct(op) ||
		    op->target - body->symbol->address >= body->symbol->size)
			continue;
		struct tw_op *target = op_holding(body->ops, op->target);
		if (op->kind == TW_OP_CALL) {
			if (op->target != body->symbol->address)
				return TW_SKIP_CALLS_INSIDE;
			continue;
		}
		if (op->target >= target->address + target->len)
			return TW_SKIP_UNKNOWN_JUMPS;
		target->branch_target = true;
		if (target->address != op->target) { // as when it skips a LOCK prefix
			target->immovable = true;
			if (target + 1 < body->ops->items + body->ops->len)
				target[1].entry_point = true;
			continue;
		}
		op->target_index = target - body->ops->items;
		target->entry_point |= op->immovable;
		if (op->is_short) {
			op->next_source = target->first_source;
			target->first_source = op - body->ops->items;
		}
	}
	return TW_SKIP_NONE;
}

// Unreachable code other than padding is data, or the target of a jump table that we missed.
static enum tw_skip find_padding(const struct symbol_code *body)
{
	const struct tw_op *before = NULL;
	tw_vec_each(op, body->ops) {
		bool past_end = op->address >= body->end;
		// A call at the very end is one that does not return.
		bool returned_to = before && tw_op_is_call(before) && !past_end;
		bool fallen_to = before && tw_op_falls_through(before);
		op->entry_point |=
			returned_to || (before && before->kind == TW_OP_TRAP && !op->is_padding);
		bool live = op->entry_point || fallen_to || op->branch_target;
		if (live ? op->is_zero_fill : !op->is_padding && op->kind != TW_OP_TRAP)
			return TW_SKIP_UNKNOWN_JUMPS;
		op->is_padding &= !live;
		op->immovable &= !op->is_padding;
		before = op;
	}
	return TW_SKIP_NONE;
}

// Whether execution can run into the next symbol. Fillers after a noreturn call do not count.
static bool falls_off_end(const struct symbol_code *body)
{
	for (const struct tw_op *op = tw_vec_last(body->ops);; op--) {
		const uint8_t *bytes = body->code + (op->address - body->symbol->address);
		ZydisDecodedInstruction insn;
		if (!tw_op_falls_through(op) || !tw_decode(bytes, op->len, &insn) ||
		    insn.mnemonic == ZYDIS_MNEMONIC_INT3)
			return false;
		if (insn.mnemonic != ZYDIS_MNEMONIC_NOP || op == body->ops->items)
			return true;
	}
}

// Assembly lets one function run on into the next, as __memcpy_chk does into memcpy. That is a tail
// call, and its probe can go before the last instruction if the stack is the same there.
static bool exit_by_falling(const struct symbol_code *body)
{
	struct tw_op *last = tw_vec_last(body->ops);
	uint64_t next = last->address + last->len;
	last->exits = last->kind == TW_OP_PLAIN &&
		      next == body->symbol->address + body->symbol->size &&
		      tw_image_frame_size(body->image, next) == 8 &&
		      (last->address >= body->end ||
		       tw_image_frame_size(body->image, last->address) == 8) &&
		      !last->displacement_at;
	if (last->exits)
		last->target = next;
	return last->exits;
}

// Whether the instructions before an indirect jump add a table's entry to its base.
static bool follows_table_lookup(const struct symbol_code *body, const struct tw_op *jump)
{
	enum { LOOK_BACK = 4 };
	ZydisDecodedInstruction insn;
	const uint8_t *code = body->code - body->symbol->address + jump->address;
	if (!tw_decode(code, jump->len, &insn) || insn.raw.modrm.mod != 3)
		return false;
	unsigned reg = insn.raw.modrm.rm | insn.raw.rex.B << 3;
	for (const struct tw_op *op = jump; op > body->ops->items && jump - op < LOOK_BACK;) {
		code -= (--op)->len;
		if (!tw_decode(code, op->len, &insn))
			return false;
		unsigned in_rm = insn.raw.modrm.rm | insn.raw.rex.B << 3;
		unsigned in_reg = insn.raw.modrm.reg | insn.raw.rex.R << 3;
		if (insn.mnemonic == ZYDIS_MNEMONIC_ADD && insn.raw.modrm.mod == 3 &&
		    insn.opcode <= 0x03 && (insn.opcode & 2 ? in_reg : in_rm) == reg)
			return true;
		if (insn.mnemonic == ZYDIS_MNEMONIC_LEA && insn.raw.modrm.rm == 4 && in_reg == reg)
			return true;
	}
	return false;
}

// Whether a table of absolute pointers leads to code that is reached in no other way.
static bool has_computed_goto_labels(const struct symbol_code *body)
{
	for (size_t i = 1; i < body->ops->len; i++) {
		const struct tw_op *op = &body->ops->items[i];
		if (!op->is_padding && !op->branch_target && !tw_op_falls_through(op - 1) &&
		    !tw_op_is_call(op - 1) &&
		    tw_references_at(body->references, op->address) & TW_REFERENCE_POINTER)
			return true;
	}
	return false;
}

// A mistake here misplaces the end of a call on the timeline, but cannot harm the program.
static bool is_tail_call(const struct symbol_code *body, const struct tw_op *op, bool has_labels)
{
	if (tw_op_is_direct(op)) {
		uint32_t count, index = tw_image_symbol_at(body->image, op->target);
		const struct tw_symbol *symbols = tw_image_symbols(body->image, &count);
		if (index == TW_NO_SYMBOL || &symbols[index] == body->symbol ||
		    !tw_symbol_is_called(body->image, &symbols[index]))
			return false;
		// A cold part jumps back into its function.
		if (symbols[index].address != op->target &&
		    !tw_symbol_is_called(body->image, body->symbol))
			return false;
	} else if (!op->displacement_at && (has_labels || follows_table_lookup(body, op))) {
		return false;
	}
	return has_no_frame(body->image, op->address);
}

static void find_tail_calls(const struct symbol_code *body)
{
	bool has_labels = has_computed_goto_labels(body);
	tw_vec_each(op, body->ops)
		if (op->target_index == TW_NO_OP &&
		    (op->kind == TW_OP_JUMP || op->kind == TW_OP_CONDITIONAL ||
		     op->kind == TW_OP_INDIRECT_JUMP))
			op->exits = is_tail_call(body, op, has_labels);
}

bool tw_disassemble_symbol(struct tw_image *image, const struct tw_references *references,
			   const struct tw_symbol *symbol, tw_ops *ops, enum tw_skip *skip)
{
	size_t len = 0;
	struct symbol_code body = {
		.image = image,
		.references = references,
		.symbol = symbol,
		.code = tw_image_code(image, symbol->address, &len),
		.end = symbol->address + symbol->size - symbol->padding,
		.ops = ops,
	};
	ops->len = 0;
	*skip = symbol->guessed || len < symbol->size ? TW_SKIP_NO_BOUNDS : TW_SKIP_NONE;
	if (!*skip && !decode(&body, skip))
		return false;
	if (!*skip && !ops->len)
		*skip = TW_SKIP_NO_BOUNDS;
	if (!*skip)
		*skip = link_branches(&body);
	if (!*skip)
		*skip = find_padding(&body);
	if (!*skip && falls_off_end(&body) && !exit_by_falling(&body))
		*skip = TW_SKIP_RUNS_ON;
	if (!*skip)
		find_tail_calls(&body);
	return true;
}
