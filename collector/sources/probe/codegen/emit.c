#include "collector/sources/probe/codegen/emit.h"

#include "collector/sources/probe/analysis/disassemble.h"

enum { LEA_BYTES = 5 };

int32_t tw_code_distance(struct tw_code_block *code, uint64_t from, uint64_t to)
{
	int64_t distance = (int64_t)(to - from);
	code->out_of_reach |= distance != (int32_t)distance;
	return (int32_t)distance;
}

static void add_point(struct tw_code_block *code, unsigned words, bool below_red_zone)
{
	if (!code->origin)
		return;
	struct tw_stub_point point = {
		.origin = tw_code_distance(code, code->address, code->origin),
		.offset = code->bytes.len,
		.words = words,
		.below_red_zone = below_red_zone,
		.resumable = code->resumable,
		.hidden = code->hidden,
	};
	code->out_of_reach |= point.offset != code->bytes.len;
	tw_buffer_add(&code->points, &point, sizeof(point));
	code->resumable = code->hidden = false;
}

void tw_code_point(struct tw_code_block *code)
{
	add_point(code, code->in_call, false);
}

void tw_code_branch(struct tw_code_block *code, uint8_t opcode, uint64_t target)
{
	tw_buffer_le(&code->bytes, opcode, 1);
	tw_buffer_le(&code->bytes, tw_code_distance(code, tw_code_here(code) + 4, target), 4);
}

static void add_to_sp(struct tw_code_block *code, int8_t bytes)
{
	tw_buffer_add(&code->bytes, (uint8_t[]){ 0x48, 0x8d, 0x64, 0x24, bytes }, LEA_BYTES);
}

static void call_hook(struct tw_code_block *code, uint32_t site, unsigned words)
{
	struct tw_runtime runtime;
	memcpy(&runtime, tw_runtime_code, sizeof(runtime));
	add_point(code, words, true);
	tw_buffer_le(&code->bytes, 0x68, 1); // PUSH
	tw_buffer_le(&code->bytes, site, 4);
	uint32_t hook = runtime.hooks[code->light][(site & TW_EVENT_WATCHED) != 0][site & 1];
	add_point(code, words + 1, true);
	tw_code_branch(code, TW_OPCODE_CALL, code->address + hook);
}

void tw_code_probe(struct tw_code_block *code, uint32_t site)
{
	tw_code_point(code);
	add_to_sp(code, -TW_RED_ZONE);
	call_hook(code, site, code->in_call);
}

// The return address survives in the red zone, where the kernel builds no signal frame.
void tw_code_late_probe(struct tw_code_block *code, uint32_t site)
{
	tw_code_point(code);
	add_to_sp(code, 8 - TW_RED_ZONE);
	call_hook(code, site, 0);
	add_point(code, 0, false);
	add_to_sp(code, -8);
}

struct tw_patch tw_code_skip_probe(uint32_t offset, bool late)
{
	uint8_t distance = TW_PROBE_BYTES + (late ? LEA_BYTES : 0) - TW_SHORT_JUMP_BYTES;
	return (struct tw_patch){ .address = offset,
				  .len = TW_SHORT_JUMP_BYTES,
				  .bytes = { TW_OPCODE_SHORT_JUMP, distance },
				  .original = { 0x48, 0x8d } };
}

// The kind is in the first byte of the PUSH's operand.
struct tw_patch tw_code_change_site(uint32_t offset, uint32_t site, uint32_t new_site)
{
	return (struct tw_patch){ .address = offset + LEA_BYTES + 1,
				  .len = 1,
				  .bytes = { (uint8_t)new_site },
				  .original = { (uint8_t)site } };
}

void tw_code_align(struct tw_code_block *code, size_t alignment)
{
	for (size_t left = -tw_code_here(code) % alignment; left; left--)
		tw_buffer_le(&code->bytes, 0xcc, 1);
}

static void jump_to_next_block(struct tw_code_block *code)
{
	tw_code_branch(code, TW_OPCODE_JUMP, (tw_code_here(code) + TW_JUMP_BYTES + 31) & ~31ULL);
	tw_code_align(code, 32);
}

// The function makes the same jumps as a patched one, so that it costs the same.
static uint64_t write_empty_function(struct tw_code_block *code, uint32_t flags, uint64_t callee)
{
	tw_code_align(code, 32);
	uint64_t entry = tw_code_here(code);
	jump_to_next_block(code);
	tw_code_probe(code, TW_EVENT_ENTRY | flags);
	jump_to_next_block(code);
	if (callee)
		tw_code_branch(code, TW_OPCODE_CALL, callee);
	jump_to_next_block(code);
	tw_code_probe(code, TW_EVENT_RETURN | flags);
	tw_buffer_le(&code->bytes, 0xc3, 1);
	return entry;
}

tw_sample_fn *tw_code_sample(struct tw_code_block *code, uint32_t flags)
{
	return (tw_sample_fn *)write_empty_function(code, 0, write_empty_function(code, flags, 0));
}

void tw_code_begin(struct tw_code_block *code)
{
	code->bytes.len = 0;
	code->out_of_reach = false;
	code->origin = 0;
	tw_buffer_add(&code->bytes, tw_runtime_code, tw_runtime_size);
}

bool tw_code_end(struct tw_code_block *code, const struct tw_runtime *settings)
{
	tw_code_align(code, sizeof(struct tw_stub_point));
	struct tw_runtime built, runtime = *settings;
	memcpy(&built, tw_runtime_code, sizeof(built));
	memcpy(runtime.hooks, built.hooks, sizeof(runtime.hooks));
	runtime.header = built.header;
	runtime.header.stubs = runtime.header.points = code->bytes.len;
	runtime.header.point_count = code->points.len / sizeof(struct tw_stub_point);
	if (code->points.len) {
		runtime.header.stubs = ((const struct tw_stub_point *)code->points.data)->offset;
		tw_buffer_add(&code->bytes, code->points.data, code->points.len);
	}
	code->bytes.failed |= code->points.failed;
	tw_buffer_free(&code->points);
	if (!code->bytes.failed)
		memcpy(code->bytes.data, &runtime, sizeof(runtime));
	return !code->bytes.failed;
}
