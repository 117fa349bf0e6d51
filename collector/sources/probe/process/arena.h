/* arena.h: the memory that the collector shares with one address space of the program.
 * runtime/shared.h has the layout.
 *
 * Only the header and the slots in use are mapped there. No address space is reserved for the rest:
 * the arena lies where the kernel puts nothing else. The guardian unmaps it when it detaches.
 *
 * Where a function takes a task, that may be made to run system calls. */
#pragma once

#include "collector/sources/probe/process/arena_file.h"
#include "collector/sources/source.h"

#define TW_NO_ROOM_FOR_RING \
	"the program's RLIMIT_AS leaves no room for its ring; a smaller --buffer fits more"

struct tw_arena;

// `scratch` is an address in the task's memory that a few bytes may be written to.
bool tw_arena_create(struct tw_session *session, const struct tw_task *task, uint64_t scratch,
		     const struct tw_arena_settings *settings, struct tw_arena **out,
		     struct tw_error *err);
// For the process of `task`, which has just been forked.
bool tw_arena_inherit(struct tw_arena *parent, struct tw_session *session,
		      const struct tw_task *task, struct tw_arena **out, struct tw_error *err);
void tw_arena_release(struct tw_arena **pointer);
// Makes the program stop waiting for the collector, just as if that had died.
void tw_arena_disconnect(struct tw_arena *arena);

struct tw_arena_header *tw_arena_header(const struct tw_arena *arena);
// The arena's part of the settings for a copy of the runtime.
struct tw_runtime tw_arena_runtime(const struct tw_arena *arena);

// Gives a thread a slot. Each thread needs this call before it runs a probe, as its GS base may be
// another's. If `*out` is null, tw_arena_refusal says why.
bool tw_arena_assign_slot(struct tw_arena *arena, struct tw_session *session,
			  const struct tw_task *task, struct tw_slot **out, struct tw_error *err);
const char *tw_arena_refusal(const struct tw_arena *arena);
// Takes a slot from its thread, whose GS base must have been cleared. It stays readable here.
void tw_arena_revoke_slot(struct tw_arena *arena, const struct tw_slot *slot);
void tw_arena_free_slot(struct tw_arena *arena, const struct tw_slot *slot);

// How many slots the process can spare under an RLIMIT_AS, and how many it has mapped or in use.
size_t tw_arena_slots_allowed(const struct tw_arena *arena, int32_t tid, uint64_t limit);
size_t tw_arena_slots_mapped(const struct tw_arena *arena);
size_t tw_arena_slots_used(const struct tw_arena *arena);
// Maps up to `count` more slots for later threads, as far as the limit allows.
bool tw_arena_reserve(struct tw_arena *arena, struct tw_session *session,
		      const struct tw_task *task, size_t count, struct tw_error *err);
// Unmaps the slots that are not in use.
bool tw_arena_trim(struct tw_arena *arena, struct tw_session *session, const struct tw_task *task,
		   struct tw_error *err);

// Like tw_source_syscall, but the call's own failure is an error too: "process N cannot PURPOSE".
bool tw_checked_syscall(struct tw_session *session, const struct tw_task *task, long number,
			const uint64_t args[6], const char *purpose, uint64_t *out,
			struct tw_error *err);
