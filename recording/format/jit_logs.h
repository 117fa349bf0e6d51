/* jit_logs.h: parses the two files in which a JIT compiler describes its code for perf.
 *
 * jit-PID.dump has names, bytes and times (jitdump-specification.txt in perf's documentation), and
 * perf-PID.map has only names (jit-interface.txt). Either may be read while it grows: a parser
 * leaves the cursor at the first record that is not whole. */
#pragma once

#include "recording/format/code.h"

// Whether the path is one of these files. The number is the process's id as it knows it.
bool tw_is_jitdump_path(const char *path);
bool tw_is_perf_map_path(const char *path);

// Zero it to begin.
struct tw_jitdump {
	bool has_header;
	bool has_tsc;      // its times are the TSC's, not CLOCK_MONOTONIC's
	const char *fault; // why the rest cannot be read, as in "is damaged"; or null
};

// The next function that is loaded or moved, with its time as the file has it. Its name and bytes
// point into the cursor's.
bool tw_jitdump_next(struct tw_jitdump *dump, struct tw_cursor *in, struct tw_code_record *out);

// The next function, with no time and no bytes. Skips lines that make no sense. Its name is in
// `name`, until the next call.
bool tw_perf_map_next(struct tw_cursor *in, struct tw_buffer *name, struct tw_code_record *out);
