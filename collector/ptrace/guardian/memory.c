#include "collector/ptrace/guardian/memory.h"

#include "collector/ptrace/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define INT3 0xcc

static bool log_change(struct tw_memory *memory, const struct tw_undo *undo)
{
	const struct tw_patch *patch = &undo->patch;
	return tw_vec_push(&memory->undos, *undo) &&
	       (!patch->detour || tw_map_set(&memory->detours, patch->address, patch->detour)) &&
	       (!undo->is_trap || tw_map_set(&memory->traps, patch->address, undo->original[0]));
}

struct tw_memory *tw_memory_open(int32_t tid, const struct tw_memory *forked_from)
{
	struct tw_memory *memory = calloc(1, sizeof(*memory));
	if (!memory)
		return NULL;
	memory->fd = tw_procfs_open(tid, "mem", O_RDWR);
	memory->users = 1;
	for (size_t i = 0; forked_from && i < forked_from->undos.len; i++)
		if (!log_change(memory, &forked_from->undos.items[i])) {
			tw_memory_release(memory);
			return NULL;
		}
	return memory;
}

void tw_memory_release(struct tw_memory *memory)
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

static int apply(struct tw_memory *memory, const struct tw_patch *patch, bool is_trap)
{
	struct tw_undo undo = { .patch = *patch, .is_trap = is_trap };
	if (patch->len > TW_PATCH_MAX || !load(memory, patch->address, undo.original, patch->len))
		return EFAULT;
	if (!log_change(memory, &undo))
		return ENOMEM;
	return store(memory, patch->address, patch->bytes, patch->len) ? 0 : EFAULT;
}

int tw_memory_patch(struct tw_memory *memory, const struct tw_patch *patch)
{
	return apply(memory, patch, false);
}

int tw_memory_add_trap(struct tw_memory *memory, uint64_t address)
{
	struct tw_patch trap = { .address = address, .len = 1, .bytes = { INT3 } };
	return tw_map_find(&memory->traps, address) ? 0 : apply(memory, &trap, true);
}

void tw_memory_enable_trap(const struct tw_memory *memory, uint64_t address, bool enabled)
{
	const uint64_t *original = tw_map_find(&memory->traps, address);
	if (original)
		store(memory, address, &(uint8_t){ enabled ? INT3 : *original }, 1);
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

void tw_memory_restore(struct tw_memory *memory)
{
	while (memory->undos.len) {
		const struct tw_undo *undo = &memory->undos.items[--memory->undos.len];
		const struct tw_patch *patch = &undo->patch;
		uint8_t present[TW_PATCH_MAX];
		if (load(memory, patch->address, present, patch->len) &&
		    memcmp(present, patch->bytes, patch->len) == 0)
			store(memory, patch->address, undo->original, patch->len);
	}
}
