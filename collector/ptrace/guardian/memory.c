#include "collector/ptrace/guardian/memory.h"

#include "base/page.h"
#include "collector/ptrace/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define INT3 0xcc
// So many descriptors are kept for reading /proc, and for the shared one.
#define SPARE_DESCRIPTORS 12

static struct {
	const struct tw_memory *user;
	int fd;
} shared = { .fd = -1 };

static void free_shared_fd(void)
{
	if (shared.fd >= 0)
		close(shared.fd);
	shared.fd = -1;
	shared.user = NULL;
}

int tw_memory_fd(const struct tw_memory *memory)
{
	if (memory->own_fd >= 0)
		return memory->own_fd;
	if (shared.user != memory || shared.fd < 0) {
		free_shared_fd();
		shared.user = memory;
		shared.fd = tw_procfs_open(memory->tid, "mem", O_RDWR);
	}
	return shared.fd;
}

// The kernel hands out the lowest free number, so all below it are taken.
static int open_if_plenty(int32_t tid)
{
	int fd = tw_procfs_open(tid, "mem", O_RDWR);
	struct rlimit limit;
	if (fd < 0 || getrlimit(RLIMIT_NOFILE, &limit) ||
	    (rlim_t)fd + SPARE_DESCRIPTORS < limit.rlim_cur)
		return fd;
	close(fd);
	return -1;
}

static bool copy_changes(struct tw_memory *memory, const struct tw_memory *from)
{
	memory->timeout = from->timeout;
	memory->timeout_cut = from->timeout_cut;
	if (!tw_vec_reserve(&memory->log, from->log.len))
		return false;
	tw_vec_each(patch, &from->log)
		memory->log.items[memory->log.len++] = *patch;
	tw_map_each(trap, &from->traps)
		if (!tw_map_set(&memory->traps, trap->key, trap->value))
			return false;
	return tw_ledger_copy(&memory->ledger, &from->ledger);
}

struct tw_memory *tw_memory_open(int32_t tid, const struct tw_memory *forked_from)
{
	struct tw_memory *memory = calloc(1, sizeof(*memory));
	if (!memory)
		return NULL;
	memory->own_fd = open_if_plenty(tid);
	memory->tid = tid;
	memory->users = 1;
	if (forked_from && !copy_changes(memory, forked_from)) {
		tw_memory_release(memory);
		return NULL;
	}
	return memory;
}

void tw_memory_release(struct tw_memory *memory)
{
	if (!memory || --memory->users)
		return;
	tw_translation_destroy(memory->translation);
	if (memory->own_fd >= 0)
		close(memory->own_fd);
	if (shared.user == memory)
		free_shared_fd();
	tw_vec_free(&memory->log);
	tw_map_free(&memory->traps);
	tw_ledger_free(&memory->ledger);
	free(memory);
}

bool tw_memory_load(const struct tw_memory *memory, uint64_t address, void *bytes, size_t len)
{
	return pread(tw_memory_fd(memory), bytes, len, (off_t)address) == (ssize_t)len;
}

bool tw_memory_store(const struct tw_memory *memory, uint64_t address, const void *bytes,
		     size_t len)
{
	return pwrite(tw_memory_fd(memory), bytes, len, (off_t)address) == (ssize_t)len;
}

static int apply(struct tw_memory *memory, const struct tw_patch *patch, bool is_trap)
{
	struct tw_patch logged = *patch;
	if (patch->len > TW_PATCH_MAX ||
	    !tw_memory_load(memory, patch->address, logged.original, patch->len))
		return EFAULT;
	if (!tw_vec_push(&memory->log, logged) ||
	    (is_trap && !tw_map_set(&memory->traps, patch->address, logged.original[0])))
		return ENOMEM;
	return tw_memory_store(memory, patch->address, patch->bytes, patch->len) ? 0 : EFAULT;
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
		tw_memory_store(memory, address, &(uint8_t){ enabled ? INT3 : *original }, 1);
}

void tw_memory_cut_timeouts(struct tw_memory *memory, bool cut)
{
	if (memory->timeout.address && memory->timeout_cut != cut)
		tw_memory_store(memory, memory->timeout.address,
				&(uint64_t){ cut ? 0 : memory->timeout.ticks }, sizeof(uint64_t));
	memory->timeout_cut = cut;
}

// A single byte may be a trap that is off for the moment.
static bool is_first_in_page(const struct tw_patch *patch, uint64_t *page)
{
	if (patch->len == 1 || tw_page_down(patch->address) == *page)
		return false;
	*page = tw_page_down(patch->address);
	return true;
}

bool tw_memory_has_lost_patches(const struct tw_memory *memory)
{
	enum { MOST_PAGES_READ = 128 };
	uint64_t page = 0, pages = 0, seen = 0;
	tw_vec_each(patch, &memory->log)
		pages += is_first_in_page(patch, &page);
	page = 0;
	tw_vec_each(patch, &memory->log) {
		uint8_t now[TW_PATCH_MAX];
		if (is_first_in_page(patch, &page) && seen++ % (pages / MOST_PAGES_READ + 1) == 0 &&
		    tw_memory_load(memory, patch->address, now, patch->len) &&
		    memcmp(now, patch->bytes, patch->len) != 0 &&
		    memcmp(now, patch->original, patch->len) == 0)
			return true;
	}
	return false;
}

void tw_memory_forget(struct tw_memory *memory, uint64_t start, uint64_t end)
{
	size_t kept = 0;
	tw_vec_each(patch, &memory->log) {
		if (patch->address < start || patch->address >= end)
			memory->log.items[kept++] = *patch;
		else
			tw_map_remove(&memory->traps, patch->address);
	}
	memory->log.len = kept;
}

static int by_origin(const void *address, const void *detour)
{
	return TW_COMPARE(*(const uint64_t *)address, ((const struct tw_detour *)detour)->from);
}

uint64_t tw_detours_find(const struct tw_detours *detours, uint64_t address)
{
	const struct tw_detour *found = bsearch(&address, detours->by_address.items,
						detours->by_address.len, sizeof(*found), by_origin);
	return found ? found->to : 0;
}

void tw_detours_release(struct tw_detours **detours)
{
	if (*detours && !--(*detours)->users) {
		tw_vec_free(&(*detours)->by_address);
		free(*detours);
	}
	*detours = NULL;
}
