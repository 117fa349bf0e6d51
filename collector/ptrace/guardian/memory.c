/* memory.c: changes a traced program's code, and remembers how to change it back. */
#include "collector/ptrace/detour.h"
#include "collector/ptrace/guardian/ward.h"
#include "collector/ptrace/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define INT3 0xcc

static bool copy_map(struct tw_map *map, const struct tw_map *from)
{
	tw_map_each(slot, from)
		if (!tw_map_set(map, slot->key, slot->value))
			return false;
	return true;
}

static bool copy_changes(struct tw_memory *memory, const struct tw_memory *from)
{
	tw_vec_each(undo, &from->undos)
		if (!tw_vec_push(&memory->undos, *undo))
			return false;
	return copy_map(&memory->traps, &from->traps) && copy_map(&memory->detours, &from->detours);
}

struct tw_memory *tw_memory_open(int32_t tid, const struct tw_memory *forked_from)
{
	struct tw_memory *memory = calloc(1, sizeof(*memory));
	if (!memory)
		return NULL;
	memory->fd = tw_procfs_open(tid, "mem", O_RDWR);
	memory->users = 1;
	if (forked_from && !copy_changes(memory, forked_from)) {
		tw_memory_drop(memory);
		return NULL;
	}
	return memory;
}

void tw_memory_drop(struct tw_memory *memory)
{
	if (!memory || --memory->users)
		return;
	if (memory->fd >= 0)
		close(memory->fd);
	tw_vec_free(&memory->undos);
	tw_map_free(&memory->traps);
	tw_map_free(&memory->detours);
	free(memory);
}

static bool load(const struct tw_memory *memory, uint64_t address, void *bytes, size_t len)
{
	return pread(memory->fd, bytes, len, (off_t)address) == (ssize_t)len;
}

static bool store(const struct tw_memory *memory, uint64_t address, const void *bytes, size_t len)
{
	return pwrite(memory->fd, bytes, len, (off_t)address) == (ssize_t)len;
}

int tw_memory_patch(struct tw_memory *memory, const struct tw_patch *patch)
{
	struct tw_undo undo = { .patch = *patch };
	if (patch->len > TW_PATCH_MAX || !load(memory, patch->address, undo.original, patch->len))
		return EFAULT;
	if (!tw_vec_push(&memory->undos, undo) ||
	    (patch->detour && !tw_map_set(&memory->detours, patch->address, patch->detour)))
		return ENOMEM;
	return store(memory, patch->address, patch->bytes, patch->len) ? 0 : EFAULT;
}

int tw_memory_trap(struct tw_memory *memory, uint64_t address)
{
	uint8_t hidden;
	if (tw_map_find(&memory->traps, address))
		return 0;
	if (!load(memory, address, &hidden, 1))
		return EFAULT;
	if (!tw_map_set(&memory->traps, address, hidden))
		return ENOMEM;
	return tw_memory_patch(
		memory, &(struct tw_patch){ .address = address, .len = 1, .bytes = { INT3 } });
}

void tw_memory_show_trap(const struct tw_memory *memory, uint64_t address, bool shown)
{
	const uint64_t *hidden = tw_map_find(&memory->traps, address);
	if (hidden)
		store(memory, address, &(uint8_t){ shown ? INT3 : *hidden }, 1);
}

void tw_memory_forget(struct tw_memory *memory, uint64_t start, uint64_t end)
{
	size_t kept = 0;
	tw_vec_each(undo, &memory->undos) {
		if (undo->patch.address < start || undo->patch.address >= end) {
			memory->undos.items[kept++] = *undo;
			continue;
		}
		tw_map_remove(&memory->traps, undo->patch.address);
		tw_map_remove(&memory->detours, undo->patch.address);
	}
	memory->undos.len = kept;
}

static uint64_t find_detour(void *detours, uint64_t address)
{
	const uint64_t *to = tw_map_find(detours, address);
	return to ? *to : 0;
}

void tw_memory_restore(struct tw_ward *ward)
{
	struct tw_memory *memory = ward->memory;
	if (memory->detours.len && ward->state == TW_WARD_STOPPED &&
	    tw_detour_thread(memory->fd, &ward->registers, find_detour, &memory->detours))
		tw_ward_store_registers(ward);
	while (memory->undos.len) {
		const struct tw_undo *undo = &memory->undos.items[--memory->undos.len];
		const struct tw_patch *patch = &undo->patch;
		uint8_t present[TW_PATCH_MAX];
		if (load(memory, patch->address, present, patch->len) &&
		    memcmp(present, patch->bytes, patch->len) == 0)
			store(memory, patch->address, undo->original, patch->len);
	}
}
