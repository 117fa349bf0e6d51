/* arena.c: the program is made to create a memfd, map it and close it, so it keeps no descriptor.
 * The file grows only as slots are used, so that mlockall() in the program does not fault in 4
 * GiB. */
#include "collector/sources/probe/process/arena.h"

#include "base/cleanup.h"
#include "collector/ptrace/tracee.h"
#include "collector/sources/probe/process/inspect.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define MEMFD_NAME "tickwise"
#define MAX_SLOTS 1024
#define MAX_BYTES (256ULL << 30) // of address space

struct tw_arena {
	unsigned users;
	int fd, wake_fd;
	uint8_t *memory;
	uint64_t remote; // its address in the program
	uint64_t bytes, slot_bytes;
	uint64_t used_bytes; // the file's size
	TW_VEC(uint64_t) free_slots;

	pthread_t listener;
	bool listening, stopping;
	struct robust_list_head robust;
	struct robust_list owned;
};

struct tw_arena_header *tw_arena_header(const struct tw_arena *arena)
{
	return (struct tw_arena_header *)arena->memory;
}

struct tw_runtime tw_arena_runtime(const struct tw_arena *arena)
{
	return (struct tw_runtime){
		.slots = arena->remote + TW_ARENA_HEADER_BYTES,
		.slots_bytes = arena->bytes - TW_ARENA_HEADER_BYTES,
		.ring_mask = arena->slot_bytes - TW_SLOT_RING - 1,
		.arena = (struct tw_arena_header *)arena->remote,
	};
}

void tw_arena_post(uint32_t *futex, uint32_t value)
{
	__atomic_store_n(futex, value, __ATOMIC_RELEASE);
	syscall(SYS_futex, futex, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

// A futex cannot be polled, so this thread forwards the doorbell to an eventfd. It also owns the
// robust futex, which the kernel releases when the thread ends, even by SIGKILL.
static void *listen_for_doorbell(void *context)
{
	struct tw_arena *arena = context;
	struct tw_arena_header *header = tw_arena_header(arena);
	arena->robust.list.next = &arena->owned;
	arena->owned.next = &arena->robust.list;
	arena->robust.futex_offset = (char *)&header->owner - (char *)&arena->owned;
	syscall(SYS_set_robust_list, &arena->robust, sizeof(arena->robust));
	tw_arena_post(&header->owner, gettid());
	for (;;) {
		uint32_t rung = __atomic_load_n(&header->doorbell, __ATOMIC_ACQUIRE);
		if (__atomic_load_n(&arena->stopping, __ATOMIC_ACQUIRE))
			return NULL;
		eventfd_write(arena->wake_fd, 1);
		syscall(SYS_futex, &header->doorbell, FUTEX_WAIT, rung, NULL, NULL, 0);
	}
}

static bool start_listening(struct tw_arena *arena, struct tw_error *err)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	errno = pthread_create(&arena->listener, NULL, listen_for_doorbell, arena);
	arena->listening = !errno;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!arena->listening)
		return tw_fail_errno(err, "cannot start a thread");
	uint32_t *owner = &tw_arena_header(arena)->owner;
	while (!__atomic_load_n(owner, __ATOMIC_ACQUIRE))
		syscall(SYS_futex, owner, FUTEX_WAIT, 0, NULL, NULL, 0);
	return true;
}

void tw_arena_disconnect(struct tw_arena *arena)
{
	if (!arena->listening)
		return;
	__atomic_store_n(&arena->stopping, true, __ATOMIC_RELEASE);
	uint32_t *doorbell = &tw_arena_header(arena)->doorbell;
	__atomic_fetch_add(doorbell, 1, __ATOMIC_RELEASE);
	syscall(SYS_futex, doorbell, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
	pthread_join(arena->listener, NULL);
	arena->listening = false;
}

static void punch_hole(const struct tw_arena *arena, uint64_t offset, uint64_t bytes)
{
	fallocate(arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
}

struct tw_arena *tw_arena_share(struct tw_arena *arena)
{
	arena->users++;
	return arena;
}

void tw_arena_release(struct tw_arena **pointer)
{
	struct tw_arena *arena = tw_take(*pointer);
	if (!arena || --arena->users)
		return;
	tw_arena_disconnect(arena);
	if (arena->memory)
		munmap(arena->memory, arena->bytes);
	if (arena->used_bytes)
		punch_hole(arena, 0, arena->used_bytes);
	tw_close_fd(&arena->fd);
	tw_vec_free(&arena->free_slots);
	free(arena);
}

// Takes at most a sixteenth of RLIMIT_AS, leaving the rest to the program.
static uint64_t arena_size(pid_t pid, uint64_t slot_bytes)
{
	uint64_t bytes = MAX_BYTES;
	struct rlimit limit;
	if (!prlimit(pid, RLIMIT_AS, NULL, &limit))
		bytes = TW_MIN(bytes, limit.rlim_cur / 16);
	uint64_t slots = TW_MIN(bytes / slot_bytes, MAX_SLOTS);
	return TW_ARENA_HEADER_BYTES + TW_MAX(slots, 1) * slot_bytes;
}

static bool map_both(struct tw_arena *arena, struct tw_session *session, const struct tw_task *task,
		     uint64_t remote_fd, struct tw_error *err)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", task->tid, (int)remote_fd);
	arena->fd = open(path, O_RDWR | O_CLOEXEC);
	if (arena->fd < 0 || ftruncate(arena->fd, TW_ARENA_HEADER_BYTES))
		return tw_fail_errno(err, "cannot share memory with the program through %s", path);
	arena->used_bytes = TW_ARENA_HEADER_BYTES;
	arena->bytes = arena_size(task->tid, arena->slot_bytes);
	void *memory = mmap(NULL, arena->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, arena->fd, 0);
	if (memory == MAP_FAILED)
		return tw_fail_errno(err, "cannot map rings of that size (try a smaller --buffer)");
	arena->memory = memory;
	uint64_t args[6] = { 0, arena->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, remote_fd };
	int64_t ignored;
	return tw_checked_syscall(session, task, SYS_mmap, args, "map the probes' rings",
				  &arena->remote, err) &&
	       tw_source_syscall(session, task, SYS_madvise,
				 (uint64_t[6]){ arena->remote, arena->bytes, MADV_DONTDUMP },
				 &ignored, err);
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

bool tw_arena_create(struct tw_session *session, const struct tw_task *task, uint64_t scratch,
		     const struct tw_arena_settings *settings, struct tw_arena **out,
		     struct tw_error *err)
{
	tw_cleanup(tw_arena_release) struct tw_arena *arena = malloc(sizeof(*arena));
	if (!arena)
		return tw_fail_memory(err);
	*arena = (struct tw_arena){ .users = 1,
				    .fd = -1,
				    .wake_fd = settings->wake_fd,
				    .slot_bytes = TW_SLOT_RING + settings->ring_bytes };
	uint64_t fd;
	if (!tw_tracee_write(task->process, scratch, MEMFD_NAME, sizeof(MEMFD_NAME), err) ||
	    !tw_checked_syscall(session, task, SYS_memfd_create,
				(uint64_t[6]){ scratch, MFD_CLOEXEC },
				"create memory for the probes", &fd, err))
		return false;
	bool mapped = map_both(arena, session, task, fd, err);
	struct tw_error ignored;
	tw_checked_syscall(session, task, SYS_close, (uint64_t[6]){ fd }, "", &fd, &ignored);
	if (!mapped)
		return false;
	*tw_arena_header(arena) = settings->header;
	if (!start_listening(arena, err))
		return false;
	*out = tw_take(arena);
	return true;
}

// Returns the slot's offset, or 0. The file must cover a slot before a probe touches it.
static uint64_t take_slot(struct tw_arena *arena)
{
	if (arena->free_slots.len)
		return arena->free_slots.items[--arena->free_slots.len];
	uint64_t offset = arena->used_bytes;
	if (offset == arena->bytes || ftruncate(arena->fd, offset + arena->slot_bytes))
		return 0;
	arena->used_bytes += arena->slot_bytes;
	return offset;
}

bool tw_arena_assign_slot(struct tw_arena *arena, struct tw_session *session,
			  const struct tw_task *task, struct tw_slot **out, struct tw_error *err)
{
	*out = NULL;
	struct user_regs_struct registers;
	if (!tw_tracee_registers(&session->tracee, task->tid, &registers, err))
		return false;
	// A GS base in an arena is ours: inherited from the parent, or left by an earlier
	// recording.
	if (registers.gs ||
	    (registers.gs_base && registers.gs_base - arena->remote >= arena->bytes &&
	     !tw_is_mapped_from(task->tid, registers.gs_base, "/memfd:" MEMFD_NAME)))
		return true;
	uint64_t offset = take_slot(arena);
	registers.gs_base = offset ? arena->remote + offset : 0;
	*out = offset ? (struct tw_slot *)(arena->memory + offset) : NULL;
	return tw_tracee_set_registers(&session->tracee, task->tid, &registers, err);
}

void tw_arena_free_slot(struct tw_arena *arena, struct tw_slot *slot)
{
	uint64_t offset = (uint8_t *)slot - arena->memory;
	punch_hole(arena, offset, arena->slot_bytes);
	(void)tw_vec_push(&arena->free_slots, offset); // failure only wastes the slot
}
