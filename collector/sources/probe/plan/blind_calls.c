#include "collector/sources/probe/plan/blind_calls.h"

#include "base/cleanup.h"

struct blind_sweep {
	struct tw_call_sites *sites;
	const struct tw_references *references;
	const struct tw_symbol *symbol;
	const uint8_t *code;
	size_t len;
	bool *is_target; // for each byte: an earlier branch of the symbol leads there
};

// The number of the import that an instruction branches to, or 0.
static uint32_t import_of(const struct blind_sweep *sweep, const struct tw_op *op)
{
	bool branches = tw_op_is_direct(op) || op->kind == TW_OP_INDIRECT_CALL ||
			op->kind == TW_OP_INDIRECT_JUMP;
	return branches && op->target ? tw_call_sites_import(sweep->sites, op->target) : 0;
}

static bool decode_at(const struct blind_sweep *sweep, size_t at, struct tw_op *out)
{
	return tw_decode_op(sweep->code + at, sweep->len - at, sweep->symbol->address + at, out);
}

// The length of the instruction, or less if a jump leads into it: it is then probably data.
static size_t length_to_target(const struct blind_sweep *sweep, size_t at, const struct tw_op *op)
{
	size_t len = 1;
	while (len < op->len && !sweep->is_target[at + len] &&
	       !(tw_references_at(sweep->references, op->address + len) & TW_REFERENCE_JUMP))
		len++;
	return len;
}

static bool can_replace(const struct blind_sweep *sweep, const struct tw_op *op)
{
	unsigned marks = 0;
	for (unsigned i = 0; i < op->len; i++)
		marks |= tw_references_at(sweep->references, op->address + i);
	return op->len >= TW_JUMP_BYTES && !op->immovable &&
	       !(marks & (TW_REFERENCE_READ | TW_REFERENCE_RSEQ));
}

// After data, decoding may be out of step for a while, and take a call for part of something else.
static void look_inside(const struct blind_sweep *sweep, size_t from, size_t to)
{
	for (size_t at = from; at < to; at++) {
		uint8_t byte = sweep->code[at];
		struct tw_op op;
		if ((byte == 0xe8 || byte == 0xe9 || byte == 0xff) && decode_at(sweep, at, &op) &&
		    import_of(sweep, &op))
			tw_call_sites_mark_missed(sweep->sites, op.target, TW_SKIP_SOME_CALLS);
	}
}

static bool add_probe(tw_ops *ops, struct tw_op op, uint32_t import)
{
	op.on_call = tw_site(import, TW_EVENT_LIBRARY_JUMP);
	op.redirected = tw_op_is_call(&op);
	op.moved = !op.redirected;
	op.jump_len = op.moved ? TW_JUMP_BYTES : 0;
	return tw_vec_push(ops, op);
}

bool tw_blind_calls_probe(struct tw_call_sites *sites, const struct tw_references *references,
			  const struct tw_symbol *symbol, tw_ops *ops)
{
	struct blind_sweep sweep = { .sites = sites, .references = references, .symbol = symbol };
	ops->len = 0;
	sweep.code = tw_image_code(sites->plan->image, symbol->address, &sweep.len);
	if (!sites->imports.len || sweep.len < symbol->size)
		return true;
	sweep.len = symbol->size;
	tw_cleanup(tw_free) bool *is_target = sweep.is_target = calloc(sweep.len + 1, sizeof(bool));
	if (!is_target)
		return false;
	for (size_t at = 0, len; at < sweep.len; at += len) {
		struct tw_op op;
		len = 1;
		if (!decode_at(&sweep, at, &op))
			continue;
		op.starts_symbol = !at;
		len = length_to_target(&sweep, at, &op);
		if (tw_op_is_direct(&op) && op.target - symbol->address < sweep.len)
			is_target[op.target - symbol->address] = true;
		uint32_t import = import_of(&sweep, &op);
		if (!import)
			look_inside(&sweep, at + 1, at + len);
		else if (len < op.len || !can_replace(&sweep, &op))
			tw_call_sites_mark_missed(sites, op.target, TW_SKIP_SOME_CALLS);
		else if (!add_probe(ops, op, import))
			return false;
	}
	return true;
}
