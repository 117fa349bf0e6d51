/* translation.h: all that the guardian keeps for running one address space as translated code. */
#pragma once

#include "collector/ptrace/translation/branch_log.h"
#include "collector/ptrace/translation/text.h"

// A memfd that both the program and the guardian map, and that grows at its end.
struct tw_shared_file {
	int fd;
	uint64_t address, size; // in the program; 0 until it is mapped
};

struct tw_translation {
	struct tw_step_queue *queue;
	struct tw_shared_file code_file, log_file;
	struct tw_translation_cache cache;
	struct tw_text text;
	TW_VEC(struct tw_branch_log *) logs;
	int32_t tid;                  // for which code is being translated
	uint64_t syscall_instruction; // the address of one
	size_t patches;               // how many of ours the code had when it was last verified

	bool cannot_grow; // the program may not be given more memory
	// These wait until no thread is in the cache, and none enters it meanwhile.
	bool stale;     // the code has changed
	bool oversized; // the program has lowered its limit, and needs its memory back
	TW_VEC(uint64_t) new_breakpoints;
};

// Null when memory runs out. It has no shared memory yet.
struct tw_translation *tw_translation_create(struct tw_step_queue *queue, int memory_fd);
void tw_translation_destroy(struct tw_translation *translation);
// How many more bytes it may map in the program; negative if it has too many.
int64_t tw_translation_room(const struct tw_translation *translation, int32_t tid);
// Drops all translated code. No thread may be in it.
void tw_translation_reset(struct tw_translation *translation);
