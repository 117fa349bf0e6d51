/* arena.c: the program is made to create a memfd, map it and close it, so it keeps no descriptor.
 * Further slots are mapped by growing an earlier mapping with mremap, which needs none. */
#include "collector/sources/probe/process/arena.h"

#include "base/cleanup.h"
#include "base/page.h"
#include "base/tsc.h"
#include "collector/ptrace/maps.h"
#include "collector/ptrace/procfs.h"
#include "collector/ptrace/protocol.h"
#include "collector/sources/probe/process/inspect.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define MEMFD_NAME "tickwise"
// Just below where position-independent executables are loaded. mmap gets here only after 42 TiB,
// and the sanitizers' layouts count it as the program's.
#define ZONE_START 0x550000000000ULL
#define ZONE_END 0x555500000000ULL
#define RANDOM_BYTES (64ULL << 30)
#define MAX_BYTES (256ULL << 30)

enum slot_state { SLOT_UNMAPPED, SLOT_IDLE, SLOT_USED };

struct tw_arena {
	unsigned users; // processes, since a vfork child has its parent's
	struct tw_arena_file *file;
	uint64_t address; // of the header
	size_t slot_count;
	uint8_t states[TW_MAX_SLOTS]; // enum slot_state
	size_t mapped, used;
	char refusal[160];
};

static uint64_t slot_address(const struct tw_arena *arena, size_t slot)
{
	return arena->address + tw_arena_file_offset(arena->file, slot);
}

static void set_state(struct tw_arena *arena, size_t slot, enum slot_state state)
{
	int mapped = (state != SLOT_UNMAPPED) - (arena->states[slot] != SLOT_UNMAPPED);
	arena->mapped += mapped;
	arena->file->slots[slot].mappers += mapped;
	arena->used += (state == SLOT_USED) - (arena->states[slot] == SLOT_USED);
	arena->states[slot] = state;
}

struct tw_arena_header *tw_arena_header(const struct tw_arena *arena)
{
	return arena->file->header;
}

struct tw_runtime tw_arena_runtime(const struct tw_arena *arena)
{
	return (struct tw_runtime){
		.slots = slot_address(arena, 0),
		.slots_bytes = arena->slot_count * arena->file->slot_bytes,
		.ring_mask = arena->file->slot_bytes - TW_SLOT_RING - 1,
		.arena = (struct tw_arena_header *)arena->address,
	};
}

void tw_arena_disconnect(struct tw_arena *arena)
{
	tw_arena_file_disconnect(arena->file);
}

void tw_arena_release(struct tw_arena **pointer)
{
	struct tw_arena *arena = tw_take(*pointer);
	if (!arena || --arena->users)
		return;
	for (size_t i = 0; arena->file && i < arena->slot_count; i++)
		set_state(arena, i, SLOT_UNMAPPED);
	tw_arena_file_release(&arena->file);
	free(arena);
}

bool tw_checked_syscall(struct tw_session *session, const struct tw_task *task, long number,
			const uint64_t args[6], const char *purpose, uint64_t *out,
			struct tw_error *err)
{
	int64_t result;
	if (!tw_source_syscall(session, task, number, args, &result, err))
		return false;
	*out = result;
	errno = result < 0 ? (int)-result : 0;
	return result >= 0 ||
	       tw_fail_errno(err, "process %d cannot %s", task->process->pid, purpose);
}

// A sixteenth of the limit or else one slot, and never over a quarter of what the program has left.
size_t tw_arena_slots_allowed(const struct tw_arena *arena, int32_t tid, uint64_t limit)
{
	uint64_t kibibytes, slot_bytes = arena->file->slot_bytes;
	if (limit == RLIM_INFINITY || !tw_procfs_status(tid, "VmSize", 10, &kibibytes))
		return arena->slot_count;
	uint64_t own = kibibytes * 1024 - arena->mapped * slot_bytes;
	uint64_t spare = (limit - TW_MIN(own, limit)) / 4;
	return TW_MIN(TW_MIN(TW_MAX(limit / 16, slot_bytes), spare) / slot_bytes,
		      arena->slot_count);
}

size_t tw_arena_slots_mapped(const struct tw_arena *arena)
{
	return arena->mapped;
}

size_t tw_arena_slots_used(const struct tw_arena *arena)
{
	return arena->used;
}

// How many more slots may be mapped now.
static size_t room(const struct tw_arena *arena, int32_t tid)
{
	size_t allowed = tw_arena_slots_allowed(arena, tid, tw_address_space_limit(tid));
	return allowed - TW_MIN(arena->mapped, allowed);
}

static bool unmap(struct tw_session *session, const struct tw_task *task, uint64_t start,
		  uint64_t end, struct tw_error *err)
{
	return start == end ||
	       tw_checked_syscall(session, task, SYS_munmap, (uint64_t[6]){ start, end - start },
				  "unmap the probes' rings", &start, err);
}

// Maps `count` slots from `first` on, unless the kernel refuses; then errno says why. The mapping
// before them grows over the gap between, `stride` slots at a time, and lets go of that behind it.
static bool map_slots(struct tw_arena *arena, struct tw_session *session,
		      const struct tw_task *task, size_t first, size_t count, size_t stride,
		      struct tw_error *err)
{
	size_t gap = first;
	while (gap && arena->states[gap - 1] == SLOT_UNMAPPED)
		gap--;
	uint64_t kept = slot_address(arena, gap), end = kept;
	uint64_t start = slot_address(arena, first), goal = slot_address(arena, first + count);
	for (uint64_t behind = kept; end < goal;) {
		uint64_t next = TW_MIN(goal, end + stride * arena->file->slot_bytes);
		int64_t result;
		if (!tw_source_syscall(session, task, SYS_mremap,
				       (uint64_t[6]){ end - TW_PAGE_BYTES, TW_PAGE_BYTES,
						      next - end + TW_PAGE_BYTES },
				       &result, err))
			return false;
		end = result < 0 ? end : next;
		uint64_t until = result < 0 ? end : TW_MIN(start, end - TW_PAGE_BYTES);
		if (!unmap(session, task, behind, until, err))
			return false;
		behind = until;
		errno = result < 0 ? (int)-result : 0;
		if (result < 0)
			return true;
	}
	for (size_t i = first; i < first + count; i++)
		set_state(arena, i, SLOT_IDLE);
	return true;
}

static bool is_unclaimed(const struct tw_arena *arena, size_t slot)
{
	return !arena->file->slots[slot].taken && !arena->file->slots[slot].mappers;
}

bool tw_arena_reserve(struct tw_arena *arena, struct tw_session *session,
		      const struct tw_task *task, size_t count, struct tw_error *err)
{
	size_t first = arena->slot_count, stride = room(arena, task->tid);
	while (first && is_unclaimed(arena, first - 1))
		first--;
	count = TW_MIN(TW_MIN(count, stride), arena->slot_count - first);
	return !count || map_slots(arena, session, task, first, count, stride, err);
}

bool tw_arena_trim(struct tw_arena *arena, struct tw_session *session, const struct tw_task *task,
		   struct tw_error *err)
{
	for (size_t first = 0; first < arena->slot_count; first++) {
		size_t end = first;
		for (; end < arena->slot_count && arena->states[end] == SLOT_IDLE; end++)
			set_state(arena, end, SLOT_UNMAPPED);
		if (!unmap(session, task, slot_address(arena, first), slot_address(arena, end),
			   err))
			return false;
		first = end;
	}
	return true;
}

// The first free range in the zone from a random place on, or else beyond it.
static uint64_t find_place(int32_t tid, uint64_t bytes)
{
	tw_cleanup(tw_maps_free) struct tw_maps maps;
	tw_maps_read(tid, &maps);
	uint64_t now = tw_rdtsc();
	uint64_t start = ZONE_START + tw_page_down(tw_hash_bytes(&now, sizeof(now)) % RANDOM_BYTES);
	tw_vec_each(area, &maps.areas)
		if (area->end > start && area->start < start + bytes)
			start = area->end;
	return start;
}

static bool map_header(struct tw_arena *arena, struct tw_session *session,
		       const struct tw_task *task, uint64_t name,
		       const struct tw_arena_settings *settings, struct tw_error *err)
{
	uint64_t slot_bytes = TW_SLOT_RING + settings->ring_bytes;
	arena->slot_count = TW_MIN(MAX_BYTES / slot_bytes, TW_MAX_SLOTS);
	uint64_t place =
		find_place(task->tid, TW_ARENA_HEADER_BYTES + arena->slot_count * slot_bytes);
	uint64_t args[6] = { place,
			     TW_ARENA_HEADER_BYTES,
			     PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_FIXED_NOREPLACE,
			     TW_NEW_MEMFD,
			     name };
	int64_t ignored;
	return tw_checked_syscall(session, task, SYS_mmap, args, "map the probes' rings",
				  &arena->address, err) &&
	       tw_arena_file_open(tw_tracee_take_memfd(&session->tracee), settings, &arena->file,
				  err) &&
	       tw_source_syscall(session, task, SYS_madvise,
				 (uint64_t[6]){ place, TW_ARENA_HEADER_BYTES, MADV_DONTDUMP },
				 &ignored, err);
}

// A fault would tell too, but it resets the handler of SIGSEGV if that signal is blocked.
static bool may_read_tsc(const struct tw_arena *arena, struct tw_session *session,
			 const struct tw_task *task)
{
	tw_arena_header(arena)->tsc_mode = 0;
	uint64_t args[6] = { PR_GET_TSC,
			     arena->address + offsetof(struct tw_arena_header, tsc_mode) };
	int64_t result;
	struct tw_error ignored;
	return !tw_has_foreign_seccomp(task->tid) &&
	       tw_source_syscall(session, task, SYS_prctl, args, &result, &ignored) &&
	       tw_arena_header(arena)->tsc_mode != PR_TSC_SIGSEGV;
}

bool tw_arena_create(struct tw_session *session, const struct tw_task *task, uint64_t scratch,
		     const struct tw_arena_settings *settings, struct tw_arena **out,
		     struct tw_error *err)
{
	tw_cleanup(tw_arena_release) struct tw_arena *arena = calloc(1, sizeof(*arena));
	if (!arena)
		return tw_fail_memory(err);
	arena->users = 1;
	if (!tw_tracee_write(task->process, scratch, MEMFD_NAME, sizeof(MEMFD_NAME), err) ||
	    !map_header(arena, session, task, scratch, settings, err) ||
	    !tw_arena_reserve(arena, session, task, task->process->threads_alive, err))
		return false;
	tw_arena_header(arena)->tsc_faulted = !may_read_tsc(arena, session, task);
	*out = tw_take(arena);
	return true;
}

// The parent's slots may have changed since the fork, so its own states do not tell.
static void find_inherited_slots(struct tw_arena *arena, int32_t tid)
{
	tw_cleanup(tw_maps_free) struct tw_maps maps;
	tw_maps_read(tid, &maps);
	for (size_t i = 0; i < arena->slot_count; i++) {
		size_t index = tw_maps_from(&maps, slot_address(arena, i));
		const struct tw_area *area = maps.areas.items + index;
		if (index < maps.areas.len && area->start <= slot_address(arena, i) &&
		    area->end >= slot_address(arena, i + 1) &&
		    !strcmp(area->name, "/memfd:" MEMFD_NAME))
			set_state(arena, i, SLOT_IDLE);
	}
}

bool tw_arena_inherit(struct tw_arena *parent, struct tw_session *session,
		      const struct tw_task *task, struct tw_arena **out, struct tw_error *err)
{
	if (task->process->shares_memory) {
		parent->users++;
		*out = parent;
		return true;
	}
	struct tw_arena *arena = *out = malloc(sizeof(*arena));
	if (!arena)
		return tw_fail_memory(err);
	*arena = (struct tw_arena){ .users = 1,
				    .file = parent->file,
				    .address = parent->address,
				    .slot_count = parent->slot_count };
	arena->file->users++;
	find_inherited_slots(arena, task->tid);
	return tw_has_foreign_seccomp(task->tid) || tw_arena_trim(arena, session, task, err);
}

// Prefers one that is mapped here, and then one that no other process keeps in reserve.
static size_t choose_slot(const struct tw_arena *arena)
{
	size_t best = arena->slot_count;
	for (size_t i = 0; i < arena->slot_count; i++) {
		if (arena->file->slots[i].taken)
			continue;
		if (arena->states[i] == SLOT_IDLE)
			return i;
		if (best == arena->slot_count ||
		    (is_unclaimed(arena, i) && !is_unclaimed(arena, best)))
			best = i;
	}
	return best;
}

#define refuse(arena, ...) (snprintf((arena)->refusal, sizeof((arena)->refusal), __VA_ARGS__), true)

static bool take_slot(struct tw_arena *arena, struct tw_session *session,
		      const struct tw_task *task, struct tw_slot **out, uint64_t *address,
		      struct tw_error *err)
{
	if (tw_arena_header(arena)->tsc_faulted && !may_read_tsc(arena, session, task))
		return refuse(arena, "the program has disabled the RDTSC instruction");
	size_t slot = choose_slot(arena);
	if (slot == arena->slot_count)
		return refuse(arena, "all %zu rings are taken", arena->slot_count);
	if (arena->states[slot] == SLOT_UNMAPPED) {
		if (tw_has_foreign_seccomp(task->tid))
			return refuse(arena, "its seccomp filter might kill it for mapping a ring");
		size_t stride = room(arena, task->tid);
		if (!stride)
			return refuse(arena, TW_NO_ROOM_FOR_RING);
		if (!map_slots(arena, session, task, slot, 1, stride, err))
			return false;
		if (arena->states[slot] == SLOT_UNMAPPED)
			return refuse(
				arena,
				"the program cannot map its ring (%m); try a smaller --buffer");
	}
	*out = tw_arena_file_take(arena->file, slot);
	if (!*out)
		return refuse(arena, "tickwise cannot make its ring (%m); try a smaller --buffer");
	set_state(arena, slot, SLOT_USED);
	*address = slot_address(arena, slot);
	return true;
}

// Ours is inherited from the parent, or left by an earlier recording.
static bool is_own_gs_base(const struct tw_arena *arena, int32_t tid, uint64_t base)
{
	return !base || (base >= ZONE_START && base < ZONE_END) ||
	       (base >= arena->address && base < slot_address(arena, arena->slot_count)) ||
	       tw_is_mapped_from(tid, base, "/memfd:" MEMFD_NAME);
}

bool tw_arena_assign_slot(struct tw_arena *arena, struct tw_session *session,
			  const struct tw_task *task, struct tw_slot **out, struct tw_error *err)
{
	*out = NULL;
	struct user_regs_struct registers;
	if (!tw_tracee_registers(&session->tracee, task->tid, &registers, err))
		return false;
	if (registers.gs || !is_own_gs_base(arena, task->tid, registers.gs_base))
		return refuse(arena, "it uses the GS register");
	size_t mapped = arena->mapped;
	uint64_t address = 0;
	if (!take_slot(arena, session, task, out, &address, err))
		return false;
	// A system call may have moved it out of a restartable sequence.
	if ((!address || mapped != arena->mapped || tw_arena_header(arena)->tsc_faulted) &&
	    !tw_tracee_registers(&session->tracee, task->tid, &registers, err))
		return false;
	registers.gs_base = address;
	return tw_tracee_set_registers(&session->tracee, task->tid, &registers, err);
}

const char *tw_arena_refusal(const struct tw_arena *arena)
{
	return arena->refusal;
}

static size_t index_of(const struct tw_arena *arena, const struct tw_slot *slot)
{
	size_t index = 0;
	while (arena->file->slots[index].memory != slot)
		index++;
	return index;
}

void tw_arena_revoke_slot(struct tw_arena *arena, const struct tw_slot *slot)
{
	size_t index = index_of(arena, slot);
	if (arena->states[index] == SLOT_USED)
		set_state(arena, index, SLOT_IDLE);
}

void tw_arena_free_slot(struct tw_arena *arena, const struct tw_slot *slot)
{
	tw_arena_revoke_slot(arena, slot);
	tw_arena_file_free(arena->file, index_of(arena, slot));
}
