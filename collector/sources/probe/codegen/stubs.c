#include "collector/sources/probe/codegen/stubs.h"

enum { MODRM_OPERATION = 0x38, MODRM_JUMP = 0x20 };

static const uint8_t *original_bytes(const struct tw_stubs *stubs, const struct tw_op *op)
{
	size_t len;
	return tw_image_code(stubs->plan->image, op->address, &len);
}

// Another symbol is always entered at its own address, since it may have been left unpatched.
static uint64_t branch_target(const struct tw_stubs *stubs, const struct tw_op *op)
{
	const struct tw_op *moved =
		op->target_index == TW_NO_OP ? NULL : tw_plan_moved(stubs->plan, op->target);
	return moved ? stubs->code.address + moved->stub_body : op->target + stubs->bias;
}

// Copies an instruction and adjusts a RIP-relative operand. An indirect call becomes a jump.
static void copy(struct tw_stubs *stubs, const struct tw_op *op)
{
	struct tw_code_block *code = &stubs->code;
	uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
	memcpy(bytes, original_bytes(stubs, op), op->len);
	ZydisDecodedInstruction insn;
	if (op->kind == TW_OP_INDIRECT_CALL && tw_decode(bytes, op->len, &insn)) {
		uint8_t *modrm = &bytes[insn.raw.modrm.offset];
		*modrm = (*modrm & ~MODRM_OPERATION) | MODRM_JUMP;
	}
	if (op->displacement_at) {
		int32_t distance = tw_code_distance(code, tw_code_here(code) + op->len,
						    op->target + stubs->bias);
		memcpy(bytes + op->displacement_at, &distance, sizeof(distance));
	}
	tw_buffer_add(&code->bytes, bytes, op->len);
}

// Writes the exit and call probes, then the instruction; any direct branch becomes a plain jump.
static void write_action(struct tw_stubs *stubs, struct tw_op *op)
{
	op->stub_action = stubs->code.bytes.len;
	if (op->on_exit)
		tw_code_probe(&stubs->code, op->on_exit);
	if (op->on_call)
		tw_code_probe(&stubs->code, op->on_call);
	tw_code_point(&stubs->code);
	if (tw_op_is_direct(op))
		tw_code_branch(&stubs->code, TW_OPCODE_JUMP, branch_target(stubs, op));
	else
		copy(stubs, op);
}

static void write_conditional(struct tw_stubs *stubs, struct tw_op *op)
{
	struct tw_buffer *bytes = &stubs->code.bytes;
	uint8_t condition = original_bytes(stubs, op)[op->len - (op->is_short ? 2 : 5)] & 0xf;
	tw_code_point(&stubs->code);
	if (!op->on_exit && !op->on_call) {
		tw_buffer_le(bytes, 0x0f, 1);
		tw_code_branch(&stubs->code, 0x80 | condition, branch_target(stubs, op));
		return;
	}
	// The opposite condition skips the probes and the jump.
	tw_buffer_le(bytes, 0x70 | (condition ^ 1), 2);
	size_t skipped_from = bytes->len;
	write_action(stubs, op);
	if (!bytes->failed)
		bytes->data[skipped_from - 1] = bytes->len - skipped_from;
}

// The original return address is pushed, so that unwinders and backtraces never meet a stub.
static void write_call(struct tw_stubs *stubs, struct tw_op *op)
{
	struct tw_buffer *bytes = &stubs->code.bytes;
	uint64_t return_address = op->address + op->len + stubs->bias;
	tw_code_point(&stubs->code);
	stubs->code.in_call = true;
	tw_buffer_le(bytes, 0x35ff, 2); // push qword [rip + distance]
	tw_buffer_le(bytes, 0, 4);
	size_t pushed_from = bytes->len;
	write_action(stubs, op);
	if (!bytes->failed)
		bytes->data[pushed_from - 4] = bytes->len - pushed_from;
	tw_buffer_le(bytes, return_address, 8);
}

static void write_moved(struct tw_stubs *stubs, struct tw_op *op)
{
	struct tw_code_block *code = &stubs->code;
	code->resumable = op->jump_len;
	if (op->on_arrival)
		tw_code_probe(code, op->on_arrival);
	code->hidden = !op->jump_len;
	op->stub_body = code->bytes.len;
	if (tw_op_is_call(op))
		write_call(stubs, op);
	else if (op->kind == TW_OP_CONDITIONAL)
		write_conditional(stubs, op);
	else
		write_action(stubs, op);

	uint64_t next = op->address + op->len;
	if (!tw_op_falls_through(op))
		return;
	if (op == tw_vec_last(&stubs->plan->ops) || op[1].address != next || !op[1].moved ||
	    op[1].starts_symbol) {
		code->origin = next + stubs->bias;
		code->resumable = true;
		tw_code_point(code);
		tw_code_branch(code, TW_OPCODE_JUMP, next + stubs->bias);
	}
}

static void write_watched_returns(struct tw_stubs *stubs, struct tw_runtime *settings)
{
	tw_code_align(&stubs->code, sizeof(uint64_t));
	settings->returns = (const uint64_t *)tw_code_here(&stubs->code);
	tw_vec_each(op, &stubs->plan->ops)
		if (op->on_arrival & TW_EVENT_WATCHED &&
		    (op->on_arrival & TW_EVENT_KIND_MASK) == TW_EVENT_LIBRARY_RETURN) {
			tw_buffer_le(&stubs->code.bytes, op->address + stubs->bias,
				     sizeof(uint64_t));
			settings->return_count++;
		}
}

bool tw_stubs_write(struct tw_stubs *stubs, struct tw_runtime settings, bool samples)
{
	tw_code_begin(&stubs->code);
	write_watched_returns(stubs, &settings);
	settings.sample = samples ? tw_code_sample(&stubs->code, 0) : NULL;
	tw_vec_each(op, &stubs->plan->ops) {
		op->stub = stubs->code.bytes.len;
		stubs->code.origin = op->address + stubs->bias;
		stubs->code.in_call = !op->moved;
		if (op->moved) {
			write_moved(stubs, op);
		} else if (tw_op_is_call(op)) {
			if (op->on_arrival)
				tw_code_late_probe(&stubs->code, op->on_arrival);
			write_action(stubs, op);
		}
	}
	stubs->plan->stub_bytes = stubs->code.bytes.len;
	return tw_code_end(&stubs->code, &settings);
}

bool tw_stubs_patch(struct tw_stubs *stubs, const struct tw_op *op, tw_patches *patches)
{
	uint64_t stub = stubs->code.address + op->stub;
	struct tw_patch patch = { .address = op->address + stubs->bias, .len = op->len };
	if (op->redirected && tw_op_is_call(op)) {
		// Address-size prefixes mean nothing to a direct call, and keep its length.
		memset(patch.bytes, 0x67, op->len);
		patch.bytes[op->len - TW_JUMP_BYTES] = TW_OPCODE_CALL;
	} else if (op->redirected) {
		memcpy(patch.bytes, original_bytes(stubs, op), op->len);
		stub = branch_target(stubs, op);
	} else if (!op->jump_len) {
		return true;
	} else {
		if (op->jump_len == TW_SHORT_JUMP_BYTES) {
			patch.len = TW_SHORT_JUMP_BYTES;
			patch.bytes[0] = TW_OPCODE_SHORT_JUMP;
			patch.bytes[1] = op->island - TW_SHORT_JUMP_BYTES;
			if (!tw_vec_push(patches, patch))
				return false;
			patch.address += op->island;
			patch.detour = stub;
		}
		patch.len = TW_JUMP_BYTES;
		patch.bytes[0] = TW_OPCODE_JUMP;
	}
	// Every kind of patch ends with a 32-bit displacement.
	int32_t distance = tw_code_distance(&stubs->code, patch.address + patch.len, stub);
	memcpy(patch.bytes + patch.len - sizeof(distance), &distance, sizeof(distance));
	return tw_vec_push(patches, patch);
}
