/* log_file.h: finds a process's jitdump file or perf map, and reads it as it grows. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "collector/ptrace/maps.h"

// Zero it to begin.
struct tw_jit_log {
	char *path; // as the process knows it; null until it is found
	int fd;
	uint64_t offset;         // of the end of `unread` in the file
	struct tw_buffer unread; // begins with a record or a line
	uint8_t last[64];        // the bytes before `unread`
	size_t last_len;
};

// These look in the process's own mount namespace, and do nothing once the file is found.
void tw_jit_log_find_dump(struct tw_jit_log *log, int32_t tid, const struct tw_maps *maps);
void tw_jit_log_find_map(struct tw_jit_log *log, int32_t pid, int32_t tid);
// For a process that ended before its mappings were read: tries the usual folders for a file that
// was written after `since`, in nanoseconds of CLOCK_REALTIME.
void tw_jit_log_guess_dump(struct tw_jit_log *log, int32_t pid, uint64_t since);

// Starts over if what has been read is no longer there. The JVM writes its whole map anew each time
// that it is asked for one.
void tw_jit_log_rewind_if_rewritten(struct tw_jit_log *log);
// Adds more of the file to `unread`. False if there is no more.
bool tw_jit_log_read(struct tw_jit_log *log);
// Drops the bytes of `unread` that a cursor over it has passed.
void tw_jit_log_consume(struct tw_jit_log *log, const struct tw_cursor *cursor);
void tw_jit_log_close(struct tw_jit_log *log);
