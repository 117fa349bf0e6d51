/* error.h: errors, each with a cause and a remedy, and warnings.
 *
 * A function that can fail returns false and fills in the caller's tw_error. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

enum tw_code {
	TW_OK,
	TW_USAGE,       // the command line asks for something that makes no sense
	TW_NO_MEMORY,   // an allocation failed
	TW_SYSTEM,      // a system call failed
	TW_BAD_INPUT,   // a file is not what it should be
	TW_TRUNCATED,   // a file ends too early
	TW_LIMIT,       // input is past one of base/limits.h
	TW_NOT_FOUND,   // no such file, function, thread, snapshot or call
	TW_UNAVAILABLE, // this machine or this recording cannot give it
	TW_STOPPED,     // a consumer ended the iteration early; not an error
};

struct tw_error {
	enum tw_code code;
	char cause[768];  // what happened, with the path, value or offset
	char remedy[768]; // what the user can do next; may be empty
};

#define tw_printf(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

tw_printf(4) void tw_error_set(struct tw_error *err, enum tw_code code, const char *remedy,
			       const char *format, ...);

// Replaces the remedy, for one that has to name a value.
tw_printf(2) void tw_error_remedy(struct tw_error *err, const char *format, ...);

// Reports errno after the formatted text, with the usual remedy for that errno.
tw_printf(2) void tw_error_set_errno(struct tw_error *err, const char *format, ...);

// These are macros so that static analysis sees the false.
#define tw_fail(...) (tw_error_set(__VA_ARGS__), false)
#define tw_fail_errno(...) (tw_error_set_errno(__VA_ARGS__), false)
#define tw_fail_memory(err) \
	tw_fail(err, TW_NO_MEMORY, "free some memory, or choose less to read", "out of memory")
#define tw_stop(err) tw_fail(err, TW_STOPPED, "", "stopped")

// Both escape control characters, so untrusted names may be passed as they are.
void tw_error_print(FILE *stream, const struct tw_error *err);
// Writes "tickwise: TEXT" as one line. A null stream is silent.
tw_printf(2) void tw_note(FILE *stream, const char *format, ...);
