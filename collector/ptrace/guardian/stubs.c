#include "collector/ptrace/guardian/stubs.h"

enum { WORD = sizeof(uint64_t), MAX_UNWIND_ROWS = 256, MAX_FRAMES = 16, JUMP_OPCODE = 0xe9 };

static bool load_header(const struct tw_memory *memory, struct tw_stub_place *place)
{
	return tw_memory_load(memory, place->block, &place->header, sizeof(place->header)) &&
	       place->header.magic == TW_STUB_MAGIC;
}

static bool load_point(const struct tw_memory *memory, const struct tw_stub_place *place,
		       uint32_t index, struct tw_stub_point *out)
{
	return index < place->header.point_count &&
	       tw_memory_load(memory, place->block + place->header.points + index * sizeof(*out),
			      out, sizeof(*out));
}

// The index of the first point whose offset, or else origin, is not below `key`.
static uint32_t search(const struct tw_memory *memory, const struct tw_stub_place *place,
		       bool by_offset, int64_t key)
{
	uint32_t low = 0, high = place->header.point_count;
	struct tw_stub_point point;
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if (load_point(memory, place, middle, &point) &&
		    (by_offset ? (int32_t)point.offset : point.origin) < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool describe_point(const struct tw_memory *memory, struct tw_stub_place *place,
			   uint32_t offset)
{
	uint32_t index = search(memory, place, true, offset);
	struct tw_stub_point point;
	if (!load_point(memory, place, index, &point) || point.offset != offset)
		return false;
	place->origin = place->block + point.origin;
	place->depth = point.words * WORD + point.below_red_zone * TW_RED_ZONE;
	place->entering_hook = point.below_red_zone;
	// A probe that has yet to call its hook can start over.
	while (point.below_red_zone)
		if (!load_point(memory, place, --index, &point))
			return false;
	place->resume = point.words ? 0 : place->block + point.offset;
	place->resumable = point.resumable;
	return true;
}

static struct tw_stub_place locate(const struct tw_memory *memory, uint64_t address)
{
	const struct tw_ledger_range *block = tw_ledger_code_at(&memory->ledger, address);
	struct tw_stub_place place = { .block = block ? block->start : 0 };
	if (!block || !load_header(memory, &place))
		return place;
	if (address - place.block < place.header.stubs)
		place.kind = TW_IN_RUNTIME;
	else if (describe_point(memory, &place, address - place.block))
		place.kind = TW_IN_STUB;
	return place;
}

struct tw_stub_place tw_stubs_locate(const struct tw_memory *memory, uint64_t address)
{
	struct tw_stub_place place = locate(memory, address);
	struct __attribute__((packed)) {
		uint8_t opcode;
		int32_t distance;
	} jump;
	if (place.block || !memory->ledger.mappings.len ||
	    !tw_memory_load(memory, address, &jump, sizeof(jump)) || jump.opcode != JUMP_OPCODE)
		return place;
	struct tw_stub_place target = locate(memory, address + sizeof(jump) + jump.distance);
	return target.resumable && target.origin != address ? target : place;
}

uint64_t tw_stubs_runnable(const struct tw_memory *memory, uint64_t block, uint64_t address)
{
	struct tw_stub_place place = { .block = block };
	if (!load_header(memory, &place))
		return address;
	int64_t origin = (int64_t)(address - block);
	struct tw_stub_point point;
	for (uint32_t i = search(memory, &place, false, origin);
	     load_point(memory, &place, i, &point) && point.origin == origin; i++)
		if (point.hidden)
			return block + point.offset;
	return address;
}

unsigned tw_stubs_hook_words(const struct tw_memory *memory, const struct tw_stub_place *place,
			     uint64_t ip)
{
	struct tw_unwind_row rows[MAX_UNWIND_ROWS];
	size_t count = TW_MIN(place->header.unwind_row_count, TW_COUNT(rows));
	unsigned words = TW_FRAME_BY_RBP;
	if (tw_memory_load(memory, place->block + place->header.unwind_rows, rows,
			   count * sizeof(*rows)))
		for (size_t i = 0; i < count && place->block + rows[i].offset <= ip; i++)
			words = rows[i].words;
	return words;
}

static bool returns_to_runtime(const struct tw_memory *memory, const struct tw_stub_place *place,
			       uint64_t slot)
{
	uint64_t target;
	return tw_memory_load(memory, slot, &target, WORD) &&
	       target - place->block < place->header.stubs;
}

// Above a frame pointer lies a return address if the frame is a C function's, and else a hook's
// saved words. The runtime calls hooks too, to measure them.
uint64_t tw_stubs_return_slot(const struct tw_memory *memory, const struct tw_stub_place *place,
			      const struct user_regs_struct *registers)
{
	uint64_t words = tw_stubs_hook_words(memory, place, registers->rip), frame = registers->rbp;
	uint64_t slot = registers->rsp + words * WORD;
	if (words != TW_FRAME_BY_RBP && !returns_to_runtime(memory, place, slot))
		return slot;
	for (int i = 0; i < MAX_FRAMES; i++) {
		slot = frame + (uint64_t)(1 + TW_HOOK_WORDS) * WORD;
		if (!returns_to_runtime(memory, place, frame + WORD) &&
		    !returns_to_runtime(memory, place, slot))
			return slot;
		if (!tw_memory_load(memory, frame, &frame, WORD))
			break;
	}
	return 0;
}
