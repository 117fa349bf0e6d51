/* arena.h: the collector's side of the memory that it shares with a program and its forks. */
#pragma once

#include "collector/session/session.h"
#include "collector/sources/probe/runtime/shared.h"

struct tw_arena;

struct tw_arena_settings {
	struct tw_arena_header header;
	uint64_t ring_bytes; // a power of two
	int wake_fd;         // an eventfd that is raised when the program rings the doorbell
};

// `task` is stopped. `scratch` is an address in its memory that a few bytes may be written to.
bool tw_arena_create(struct tw_session *session, const struct tw_task *task, uint64_t scratch,
		     const struct tw_arena_settings *settings, struct tw_arena **out,
		     struct tw_error *err);
struct tw_arena *tw_arena_share(struct tw_arena *arena);
// The last release frees the memory. It stays mapped in the program, and reads as zeros.
void tw_arena_release(struct tw_arena **pointer);
// From now on the program waits for us no more, just as if we had died.
void tw_arena_disconnect(struct tw_arena *arena);

struct tw_arena_header *tw_arena_header(const struct tw_arena *arena);
// What the program's copies of the runtime must know.
struct tw_runtime tw_arena_runtime(const struct tw_arena *arena);

// Gives a stopped thread a slot. `*out` is null if none is left, or if the thread uses GS itself.
bool tw_arena_assign_slot(struct tw_arena *arena, struct tw_session *session,
			  const struct tw_task *task, struct tw_slot **out, struct tw_error *err);
void tw_arena_free_slot(struct tw_arena *arena, struct tw_slot *slot);

// Whether an address of a process lies in an arena, of this recording or of an earlier one.
bool tw_is_in_an_arena(int32_t tid, uint64_t address);

// Sets a futex in an arena, and wakes those who wait on it.
void tw_arena_post(uint32_t *futex, uint32_t value);

// Like tw_tracee_syscall, but the call's own failure is an error too: "process N cannot PURPOSE".
bool tw_inject(struct tw_session *session, const struct tw_task *task, long number,
	       const uint64_t args[6], const char *purpose, uint64_t *out, struct tw_error *err);
