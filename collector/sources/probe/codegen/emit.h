/* emit.h: writes the few instructions that stubs are made of. */
#pragma once

#include "base/buffer.h"
#include "collector/ptrace/patch.h"
#include "collector/sources/probe/runtime/shared.h"

enum { TW_OPCODE_CALL = 0xe8, TW_OPCODE_JUMP = 0xe9, TW_OPCODE_SHORT_JUMP = 0xeb };
enum { TW_PROBE_BYTES = 15 }; // as tw_code_probe writes it

// A copy of the runtime, followed by stubs.
struct tw_code_block {
	struct tw_buffer bytes;
	uint64_t address; // of its first byte
	bool light;
	bool out_of_reach; // a displacement did not fit

	// The table for the guardian, and the program's state at the next instruction.
	struct tw_buffer points;
	uint64_t origin; // 0 before the first stub
	bool in_call;    // its return address has been pushed
	bool resumable, hidden;
};

static inline uint64_t tw_code_here(const struct tw_code_block *code)
{
	return code->address + code->bytes.len;
}

// Starts the block, or starts it over.
void tw_code_begin(struct tw_code_block *code);
// Appends the table of points, and fills in the runtime's settings. False if memory ran out at any
// point.
bool tw_code_end(struct tw_code_block *code, const struct tw_runtime *settings);
// Writes a function that records four events, to sample their overhead. The inner two get `flags`.
tw_sample_fn *tw_code_sample(struct tw_code_block *code, uint32_t flags);
int32_t tw_code_distance(struct tw_code_block *code, uint64_t from, uint64_t to);
// Adds the point for the instruction that is written next.
void tw_code_point(struct tw_code_block *code);
// An opcode and a 32-bit displacement to `target`.
void tw_code_branch(struct tw_code_block *code, uint8_t opcode, uint64_t target);
// Writes a probe: code that records an event and changes no register.
void tw_code_probe(struct tw_code_block *code, uint32_t site);
// The same, for a probe due before a call that has already pushed its return address.
void tw_code_late_probe(struct tw_code_block *code, uint32_t site);
// Patches for the probe at an offset in the block, which is also what their addresses count from.
// The first jumps over it, and the second changes the kind of event that it records.
struct tw_patch tw_code_skip_probe(uint32_t offset, bool late);
struct tw_patch tw_code_change_site(uint32_t offset, uint32_t site, uint32_t new_site);
// Fills with INT3 up to a multiple of `alignment`.
void tw_code_align(struct tw_code_block *code, size_t alignment);
