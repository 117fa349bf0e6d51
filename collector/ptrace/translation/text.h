/* text.h: a copy of the program's code that has been translated, to tell when that has changed.
 *
 * Code is stable if it cannot change without a system call: it is mapped privately from a file, and
 * is not writable, there or through another mapping. Other code, as from a JIT compiler, is
 * volatile. Its translations check it for themselves. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "collector/ptrace/patch.h"
#include "collector/ptrace/seen_code.h"

struct tw_text_area {
	uint64_t start, end, inode;
	bool is_volatile;
};

struct tw_text {
	int memory_fd; // /proc/PID/mem; not owned
	TW_VEC(struct tw_text_area) areas;
	struct tw_map pages;          // from an address to the copy
	struct tw_map volatile_pages; // from one that was read to whether it is outdated
	// Volatile code whose translations are to be dropped.
	TW_VEC(struct tw_patch_range) outdated;
	struct tw_seen_code translated; // the volatile code that has translations
};

// These give the number of bytes. Stable ones stay the same until tw_text_forget.
size_t tw_text_read(struct tw_text *text, uint64_t address, uint8_t *bytes, size_t len);
size_t tw_text_read_volatile(struct tw_text *text, uint64_t address, uint8_t *bytes, size_t len);
// Whether volatile code may be given a translation now. All translations of a byte must agree, so
// that the trace has one meaning: those that do not are added to `outdated`, and must go first.
bool tw_text_admit(struct tw_text *text, uint64_t address, const uint8_t *bytes, size_t len);
// Reads the mappings anew, and adds volatile code that can no longer run to `outdated`. False if a
// stable page that was read is no longer stable, or differs and lies between `start` and `end`.
bool tw_text_verify(struct tw_text *text, int32_t tid, uint64_t start, uint64_t end);
bool tw_text_overlaps(const struct tw_text *text, uint64_t start, uint64_t end);
// Whether what a thread has just written to a descriptor may have changed its code.
bool tw_text_is_behind(const struct tw_text *text, int32_t tid, int fd);
void tw_text_forget(struct tw_text *text);
void tw_text_free(struct tw_text *text);
