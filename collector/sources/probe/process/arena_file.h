/* arena_file.h: the file behind an arena, and the collector's own mappings of it.
 *
 * A program and its forks share one. It grows only as slots are used. */
#pragma once

#include "base/error.h"
#include "collector/sources/probe/runtime/shared.h"

#include <linux/futex.h>
#include <pthread.h>

#define TW_MAX_SLOTS 1024

struct tw_arena_settings {
	struct tw_arena_header header;
	uint64_t ring_bytes; // a power of two
	int wake_fd;         // an eventfd, signalled when the program wakes the collector
};

struct tw_arena_file {
	unsigned users;
	int fd, wake_fd;
	struct tw_arena_header *header;
	uint64_t slot_bytes, size;
	struct tw_file_slot {
		struct tw_slot *memory; // null until it is first taken
		bool taken;
		unsigned mappers; // how many address spaces have it
	} slots[TW_MAX_SLOTS];

	pthread_t listener;
	bool listening, stopping;
	struct robust_list_head robust;
	struct robust_list owned;
};

// Takes over a new memfd, and writes the header. If `fd` is -1, errno says why.
bool tw_arena_file_open(int fd, const struct tw_arena_settings *settings,
			struct tw_arena_file **out, struct tw_error *err);
// The last release frees the memory. Where it is still mapped, it reads as zeros.
void tw_arena_file_release(struct tw_arena_file **pointer);
// Makes the program stop waiting for the collector, just as if that had died.
void tw_arena_file_disconnect(struct tw_arena_file *file);

static inline uint64_t tw_arena_file_offset(const struct tw_arena_file *file, size_t slot)
{
	return TW_ARENA_HEADER_BYTES + slot * file->slot_bytes;
}

// Gives the slot, zeroed; or null, with errno set.
struct tw_slot *tw_arena_file_take(struct tw_arena_file *file, size_t slot);
void tw_arena_file_free(struct tw_arena_file *file, size_t slot);

// Stores to a futex in an arena, and wakes its waiters.
void tw_arena_post(uint32_t *futex, uint32_t value);
