/* arena.h: the collector's side of the arena, the memory that it shares with a program and its
 * forks. runtime/shared.h has the layout. */
#pragma once

#include "collector/sources/probe/runtime/shared.h"
#include "collector/sources/source.h"

struct tw_arena;

struct tw_arena_settings {
	struct tw_arena_header header;
	uint64_t ring_bytes; // a power of two
	int wake_fd;         // an eventfd, signalled when the program wakes the collector
};

// `task` is stopped. `scratch` is an address in its memory that a few bytes may be written to.
bool tw_arena_create(struct tw_session *session, const struct tw_task *task, uint64_t scratch,
		     const struct tw_arena_settings *settings, struct tw_arena **out,
		     struct tw_error *err);
struct tw_arena *tw_arena_share(struct tw_arena *arena);
// The last release frees the memory. It stays mapped in the program, and reads as zeros.
void tw_arena_release(struct tw_arena **pointer);
// Makes the program stop waiting for the collector, just as if that had died.
void tw_arena_disconnect(struct tw_arena *arena);

struct tw_arena_header *tw_arena_header(const struct tw_arena *arena);
// The arena's part of the settings for a copy of the runtime.
struct tw_runtime tw_arena_runtime(const struct tw_arena *arena);

// Gives a stopped thread a slot. `*out` is null if none is left, or if the thread uses GS itself.
bool tw_arena_assign_slot(struct tw_arena *arena, struct tw_session *session,
			  const struct tw_task *task, struct tw_slot **out, struct tw_error *err);
void tw_arena_free_slot(struct tw_arena *arena, struct tw_slot *slot);

// Stores to a futex in an arena, and wakes its waiters.
void tw_arena_post(uint32_t *futex, uint32_t value);

// Like tw_source_syscall, but the call's own failure is an error too: "process N cannot PURPOSE".
bool tw_checked_syscall(struct tw_session *session, const struct tw_task *task, long number,
			const uint64_t args[6], const char *purpose, uint64_t *out,
			struct tw_error *err);
