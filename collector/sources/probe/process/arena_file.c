#include "collector/sources/probe/process/arena_file.h"

#include "base/cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>

void tw_arena_post(uint32_t *futex, uint32_t value)
{
	__atomic_store_n(futex, value, __ATOMIC_RELEASE);
	syscall(SYS_futex, futex, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

// A futex cannot be polled, so this thread forwards the doorbell to an eventfd. It also owns the
// robust futex, which the kernel releases when the thread ends, even by SIGKILL.
static void *listen_for_doorbell(void *context)
{
	struct tw_arena_file *file = context;
	struct tw_arena_header *header = file->header;
	file->robust.list.next = &file->owned;
	file->owned.next = &file->robust.list;
	file->robust.futex_offset = (char *)&header->owner - (char *)&file->owned;
	syscall(SYS_set_robust_list, &file->robust, sizeof(file->robust));
	tw_arena_post(&header->owner, gettid());
	for (;;) {
		uint32_t rung = __atomic_load_n(&header->doorbell, __ATOMIC_ACQUIRE);
		if (__atomic_load_n(&file->stopping, __ATOMIC_ACQUIRE))
			return NULL;
		eventfd_write(file->wake_fd, 1);
		syscall(SYS_futex, &header->doorbell, FUTEX_WAIT, rung, NULL, NULL, 0);
	}
}

static bool start_listening(struct tw_arena_file *file, struct tw_error *err)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	errno = pthread_create(&file->listener, NULL, listen_for_doorbell, file);
	file->listening = !errno;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!file->listening)
		return tw_fail_errno(err, "cannot start a thread");
	uint32_t *owner = &file->header->owner;
	while (!__atomic_load_n(owner, __ATOMIC_ACQUIRE))
		syscall(SYS_futex, owner, FUTEX_WAIT, 0, NULL, NULL, 0);
	return true;
}

void tw_arena_file_disconnect(struct tw_arena_file *file)
{
	if (!file->listening)
		return;
	__atomic_store_n(&file->stopping, true, __ATOMIC_RELEASE);
	uint32_t *doorbell = &file->header->doorbell;
	__atomic_fetch_add(doorbell, 1, __ATOMIC_RELEASE);
	syscall(SYS_futex, doorbell, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
	pthread_join(file->listener, NULL);
	file->listening = false;
}

// The file must cover a slot before a probe touches it.
static void *map_part(struct tw_arena_file *file, uint64_t offset, uint64_t bytes)
{
	if (offset + bytes > file->size) {
		if (ftruncate(file->fd, offset + bytes))
			return NULL;
		file->size = offset + bytes;
	}
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, offset);
	return memory == MAP_FAILED ? NULL : memory;
}

static void punch_hole(const struct tw_arena_file *file, uint64_t offset, uint64_t bytes)
{
	fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
}

bool tw_arena_file_open(int fd, const struct tw_arena_settings *settings,
			struct tw_arena_file **out, struct tw_error *err)
{
	tw_cleanup(tw_arena_file_release) struct tw_arena_file *file = calloc(1, sizeof(*file));
	if (!file) {
		tw_close_fd(&fd);
		return tw_fail_memory(err);
	}
	file->users = 1;
	file->wake_fd = settings->wake_fd;
	file->slot_bytes = TW_SLOT_RING + settings->ring_bytes;
	file->fd = fd;
	file->header = file->fd < 0 ? NULL : map_part(file, 0, TW_ARENA_HEADER_BYTES);
	if (!file->header)
		return tw_fail_errno(err, "cannot share memory with the program");
	*file->header = settings->header;
	if (!start_listening(file, err))
		return false;
	*out = tw_take(file);
	return true;
}

void tw_arena_file_release(struct tw_arena_file **pointer)
{
	struct tw_arena_file *file = tw_take(*pointer);
	if (!file || --file->users)
		return;
	tw_arena_file_disconnect(file);
	if (file->header)
		munmap(file->header, TW_ARENA_HEADER_BYTES);
	for (size_t i = 0; i < TW_MAX_SLOTS; i++)
		if (file->slots[i].memory)
			munmap(file->slots[i].memory, file->slot_bytes);
	if (file->size)
		punch_hole(file, 0, file->size);
	tw_close_fd(&file->fd);
	free(file);
}

struct tw_slot *tw_arena_file_take(struct tw_arena_file *file, size_t slot)
{
	struct tw_file_slot *entry = &file->slots[slot];
	if (!entry->memory)
		entry->memory = map_part(file, tw_arena_file_offset(file, slot), file->slot_bytes);
	entry->taken = entry->memory;
	return entry->memory;
}

void tw_arena_file_free(struct tw_arena_file *file, size_t slot)
{
	punch_hole(file, tw_arena_file_offset(file, slot), file->slot_bytes);
	file->slots[slot].taken = false;
}
