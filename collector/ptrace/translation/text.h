/* text.h: a copy of the program's code that has been translated, to tell when that has changed.
 *
 * Only code that cannot change without a system call is given out: that in private mappings which
 * are not writable, by their own permissions or through another mapping of their file. */
#pragma once

#include "base/map.h"
#include "base/vec.h"

struct tw_text_area {
	uint64_t start, end, inode;
};

struct tw_text {
	int memory_fd; // /proc/PID/mem; not owned
	TW_VEC(struct tw_text_area) areas;
	struct tw_map pages; // from an address to the copy
};

// Gives the number of bytes, which stay the same until tw_text_forget.
size_t tw_text_read(struct tw_text *text, uint64_t address, uint8_t *bytes, size_t len);
// Reads the mappings anew. False if a page that was read is no longer fit to translate, or differs
// and lies between `start` and `end`. Anonymous memory is fit only if `all_watched`: if we see the
// system calls of every thread.
bool tw_text_verify(struct tw_text *text, int32_t tid, bool all_watched, uint64_t start,
		    uint64_t end);
bool tw_text_overlaps(const struct tw_text *text, uint64_t start, uint64_t end);
// Whether what a thread has just written to a descriptor may have changed its code.
bool tw_text_is_behind(const struct tw_text *text, int32_t tid, int fd);
void tw_text_forget(struct tw_text *text);
void tw_text_free(struct tw_text *text);
