#include "collector/ptrace/guardian/provision.h"

#include "base/cleanup.h"
#include "base/page.h"
#include "collector/ptrace/guardian/inject.h"
#include "collector/ptrace/guardian/invalidate.h"
#include "collector/ptrace/guardian/resume.h"
#include "collector/ptrace/guardian/stops.h"
#include "collector/ptrace/maps.h"
#include "collector/ptrace/seccomp.h"
#include "collector/ptrace/stub_table.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define FIRST_CACHE_BYTES (1u << 20)
#define MAX_CACHE_BYTES (1u << 30)
// So far below the libraries that the program's own mappings get the addresses that they would
// have had, and ours have room to grow.
#define DISTANCE (256ull << 30)
#define HUGE_PAGE (2ull << 20)
#define MAX_GROWTH (8u << 20)
#define EVICTION_WAIT_NS (1000 * TW_MS)

// The tracee may be killed during any system call, so it is looked up anew for each.
struct borrowed_thread {
	struct tw_tracer *tracer;
	int32_t tid;
	struct tw_memory *memory;
	uint64_t sp;
	uint64_t base; // where to ask for the mappings
};

// Negative on failure. With a `file`, the call is an mmap of TW_NEW_MEMFD.
static int64_t inject(const struct borrowed_thread *thread, long number, const uint64_t args[6],
		      struct tw_shared_file *file)
{
	struct tw_lwp *tracee = tw_tracer_find(thread->tracer, thread->tid);
	if (!tracee || tracee->memory != thread->memory || tracee->state != TW_LWP_STOPPED)
		return -1;
	struct tw_syscall call = { .number = number,
				   .instruction =
					   thread->memory->translation->syscall_instruction };
	memcpy(call.args, args, sizeof(call.args));
	int64_t result = -1;
	int error =
		file ? tw_inject_shared_mapping(thread->tracer, tracee, &call, &result, &file->fd)
		     : tw_inject_syscall(thread->tracer, tracee, &call, &result);
	return error ? -1 : result;
}

static int64_t run_syscall(const struct borrowed_thread *thread, long number,
			   const uint64_t args[6])
{
	return inject(thread, number, args, NULL);
}

// Finds a SYSCALL in the highest code that has one, which is normally the vDSO.
static bool survey(struct borrowed_thread *thread)
{
	tw_cleanup(tw_maps_free) struct tw_maps maps;
	tw_maps_read(thread->tid, &maps);
	for (size_t i = maps.areas.len; i-- > 0;) {
		const struct tw_area *area = &maps.areas.items[i];
		bool is_steady = !strcmp(area->name, "[vdso]") || (area->inode && !area->writable);
		uint8_t page[TW_PAGE_BYTES];
		for (uint64_t at = area->start;
		     area->executable && is_steady && at < area->end &&
		     tw_memory_load(thread->memory, at, page, sizeof(page));
		     at += sizeof(page)) {
			const uint8_t *found = memmem(page, sizeof(page), "\x0f\x05", 2);
			if (!found)
				continue;
			thread->memory->translation->syscall_instruction = at + (found - page);
			thread->base = at > 2 * DISTANCE ? (at - DISTANCE) & -HUGE_PAGE : 0;
			return true;
		}
	}
	return false;
}

// A forked child starts without it, as its code may come to differ from its parent's. The file's
// name is on the thread's stack meanwhile, where a signal frame would go.
static bool map_file(const struct borrowed_thread *thread, struct tw_shared_file *file,
		     uint64_t size, uint64_t hint, int protection)
{
	char saved[sizeof(TW_TRANSLATION_MEMFD)];
	uint64_t name = thread->sp - TW_RED_ZONE - sizeof(saved);
	if (!tw_memory_load(thread->memory, name, saved, sizeof(saved)) ||
	    !tw_memory_store(thread->memory, name, TW_TRANSLATION_MEMFD, sizeof(saved)))
		return false;
	uint64_t args[6] = { hint, size, protection, MAP_SHARED, TW_NEW_MEMFD, name };
	int64_t address = inject(thread, SYS_mmap, args, file);
	tw_memory_store(thread->memory, name, saved, sizeof(saved));
	if (address < 0)
		return false;
	file->address = address;
	file->size = size;
	return !run_syscall(thread, SYS_madvise, (uint64_t[6]){ address, size, MADV_DONTFORK });
}

static bool grow_file(const struct borrowed_thread *thread, struct tw_shared_file *file,
		      uint64_t more, uint64_t hint, int protection)
{
	if ((int64_t)more > tw_translation_room(thread->memory->translation, thread->tid))
		return false;
	if (!file->size)
		return map_file(thread, file, more, hint, protection);
	uint64_t size = file->size + more;
	if (ftruncate(file->fd, (off_t)size) != 0 ||
	    run_syscall(thread, SYS_mremap, (uint64_t[6]){ file->address, file->size, size }) < 0)
		return false;
	file->size = size;
	return true;
}

// At a multiple of the huge page size, for use_huge_pages.
static void *map_locally(const struct tw_translation_cache *cache,
			 const struct tw_shared_file *file)
{
	uint8_t *room =
		mmap(NULL, file->size + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (room == MAP_FAILED)
		return room;
	munmap(room, file->size + HUGE_PAGE);
	void *memory = mmap(room + -(uintptr_t)room % HUGE_PAGE, file->size, PROT_READ | PROT_WRITE,
			    MAP_SHARED, file->fd, 0);
	if (memory != MAP_FAILED && cache->memory)
		munmap(cache->memory, cache->size);
	return memory;
}

// A large program's translated code misses the TLB all the time. Shared memory seldom gets huge
// pages by default, but since Linux 6.1 it can be given them once it has a small one in each.
static void use_huge_pages(uint8_t *memory, size_t len)
{
	enum { COLLAPSE = 25 }; // MADV_COLLAPSE
	for (size_t at = 0; at < len; at += HUGE_PAGE)
		memory[at] = 0;
	madvise(memory, len, COLLAPSE);
}

static bool grow_cache(const struct borrowed_thread *thread)
{
	struct tw_translation *translation = thread->memory->translation;
	struct tw_translation_cache *cache = &translation->cache;
	struct tw_shared_file *file = &translation->code_file;
	if (file->size >= MAX_CACHE_BYTES || cache->labels.len > TW_MAX_LABELS / 2 ||
	    !grow_file(thread, file, TW_MIN(TW_MAX(file->size, FIRST_CACHE_BYTES), MAX_GROWTH),
		       thread->base, PROT_READ | PROT_EXEC))
		return false;
	void *memory = map_locally(cache, file);
	if (memory == MAP_FAILED)
		return false;
	if (cache->size >= HUGE_PAGE)
		use_huge_pages((uint8_t *)memory + cache->size, file->size - cache->size);
	cache->memory = memory;
	cache->address = file->address;
	cache->size = file->size;
	if (!cache->used)
		tw_cache_reset(cache);
	return true;
}

// With fewer segments than it wants, a log only costs more time.
static bool add_log(const struct borrowed_thread *thread)
{
	struct tw_translation *translation = thread->memory->translation;
	struct tw_shared_file *file = &translation->log_file;
	const struct tw_stepping_settings *settings = &translation->queue->settings;
	uint64_t segment = tw_log_segment_bytes(settings), offset = file->size;
	uint64_t share = TW_MAX(tw_translation_room(translation, thread->tid), 0) / 8 / segment;
	size_t count = TW_MAX(TW_MIN(tw_log_segments_wanted(settings), share), 1);
	tw_cleanup(tw_free) struct tw_branch_log *log = malloc(sizeof(*log));
	if (!log || !tw_vec_reserve(&translation->logs, translation->logs.len + 1) ||
	    !grow_file(thread, file, count * segment,
		       translation->code_file.address + MAX_CACHE_BYTES, PROT_READ | PROT_WRITE))
		return false;
	*log = (struct tw_branch_log){
		.queue = translation->queue,
		.cache = &translation->cache,
		.memory = mmap(NULL, count * segment, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd,
			       (off_t)offset),
		.address = file->address + offset,
		.size = count * segment,
		.segment_count = count,
	};
	if (log->memory == MAP_FAILED)
		return false;
	translation->logs.items[translation->logs.len++] = tw_take(log);
	return true;
}

static void forget_translation(struct tw_tracer *tracer, struct tw_memory *memory)
{
	tw_map_each(slot, &tracer->by_tid)
		if (tw_lwp_of(slot)->memory == memory) {
			tw_lwp_of(slot)->log = NULL;
			tw_lwp_of(slot)->verified = false;
		}
	tw_translation_destroy(tw_take(memory->translation));
}

// All is given back, and taken anew within the program's present limit.
static void start_over(const struct borrowed_thread *thread)
{
	struct tw_translation *translation = thread->memory->translation;
	const struct tw_shared_file *files[] = { &translation->code_file, &translation->log_file };
	for (size_t i = 0; i < TW_COUNT(files); i++)
		if (files[i]->size)
			run_syscall(thread, SYS_munmap,
				    (uint64_t[6]){ files[i]->address, files[i]->size });
	forget_translation(thread->tracer, thread->memory);
	thread->tracer->shrunk_at = tw_guardian_clock();
}

// The borrowed thread stays stopped meanwhile, or it might run into the limit that it has just set.
static bool empty_cache(const struct borrowed_thread *thread)
{
	uint64_t limit = tw_guardian_clock() + EVICTION_WAIT_NS;
	while (tw_invalidate_evict(thread->tracer, thread->memory))
		if (!tw_tracer_wait(thread->tracer, limit))
			return false;
	return true;
}

static void serve_thread(struct borrowed_thread *thread, bool is_stepped, bool has_log)
{
	struct tw_translation *translation = thread->memory->translation;
	bool can_call = !tw_has_foreign_seccomp(thread->tid) && survey(thread);
	if (translation->oversized) {
		if (!can_call)
			translation->oversized = false;
		else if (empty_cache(thread))
			start_over(thread);
	} else if (!is_stepped) {
		return; // it has waited for another thread to start over
	} else if (has_log) {
		if (tw_cache_is_full(&translation->cache) && !(can_call && grow_cache(thread)))
			translation->stale = true;
	} else if (!translation->cannot_grow) {
		translation->cannot_grow = !can_call ||
					   !(translation->cache.memory || grow_cache(thread)) ||
					   !add_log(thread);
	}
}

static bool is_waiting(const struct tw_lwp *tracee)
{
	return tracee && tracee->memory && tracee->state == TW_LWP_STOPPED;
}

void tw_provision(struct tw_tracer *tracer)
{
	while (tracer->awaiting_memory.len) {
		int32_t tid = tracer->awaiting_memory.items[--tracer->awaiting_memory.len];
		struct tw_lwp *tracee = tw_tracer_find(tracer, tid);
		if (!is_waiting(tracee) || tracer->detaching)
			continue;
		struct borrowed_thread thread = { tracer, tid, tracee->memory,
						  tracee->registers.rsp, 0 };
		if (!thread.memory->translation)
			thread.memory->translation =
				tw_translation_create(&tracer->steps, thread.memory->own_fd);
		thread.memory->users++;
		if (thread.memory->translation)
			serve_thread(&thread, tracee->mode.stepped, tracee->log);
		else
			tracer->steps.settings.translates = false;
		tw_memory_release(thread.memory);
		tracee = tw_tracer_find(tracer, tid);
		if (is_waiting(tracee))
			tw_tracer_proceed(tracer, tracee, 0);
	}
}

void tw_provision_end(struct tw_tracer *tracer)
{
	tw_map_each(slot, &tracer->by_tid) {
		struct tw_memory *memory = tw_lwp_of(slot)->memory;
		if (!memory || !memory->translation)
			continue;
		memory->translation->oversized = true; // so that a later recording starts over
		if (!tw_invalidate_evict(tracer, memory))
			forget_translation(tracer, memory);
	}
}
