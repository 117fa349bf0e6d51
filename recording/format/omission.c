#include "recording/format/omission.h"

#include "base/units.h"
#include "base/wording.h"

#include <errno.h>
#include <stdio.h>

enum tw_omission_cause tw_cause_of_errno(int error)
{
	switch (error) {
	case EMFILE:
	case ENFILE:
		return TW_CAUSE_DESCRIPTORS;
	case ENOMEM:
		return TW_CAUSE_MEMORY;
	case EACCES:
	case EPERM:
		return TW_CAUSE_PERMISSION;
	case ENOSPC:
	case EDQUOT:
		return TW_CAUSE_DISK_FULL;
	case EFBIG:
		return TW_CAUSE_FILE_SIZE;
	default:
		return TW_CAUSE_ERROR;
	}
}

const char *tw_cause_clause(enum tw_omission_cause cause)
{
	const char *const causes[TW_CAUSES] = {
		[TW_CAUSE_UNKNOWN] = "",
		[TW_CAUSE_MAX_SIZE] =
			TW_CLI_OR_LIBRARY(", as --max-size was reached",
					  ", as the file reached the size that was allowed"),
		[TW_CAUSE_FORMAT_LIMIT] =
			", as a file holds no more threads, mappings or snapshots",
		[TW_CAUSE_DESCRIPTORS] = ", as tickwise ran out of file descriptors (ulimit -Hn)",
		[TW_CAUSE_MEMORY] = ", as memory ran out",
		[TW_CAUSE_LOCKED_MEMORY] = ", as locked memory ran out (ulimit -Hl)",
		[TW_CAUSE_PERMISSION] = ", as the kernel refused permission",
		[TW_CAUSE_OVERRUN] = TW_CLI_OR_LIBRARY(
			", as a ring buffer filled faster than it was read (--buffer)",
			", as a ring buffer filled faster than it was read"),
		[TW_CAUSE_DISK_FULL] = ", as the disk was full",
		[TW_CAUSE_FILE_SIZE] = ", as the limit on file size was reached (ulimit -f)",
		[TW_CAUSE_NO_RING] =
			", as the probes had no ring for them, or could not use GS or RDTSC",
		[TW_CAUSE_ERROR] = ", after an error",
		[TW_CAUSE_OLD_THREADS] = TW_CLI_OR_LIBRARY(
			", as they ended long before the trigger (a larger --buffer keeps more)",
			", as they ended long before the trigger"),
		[TW_CAUSE_LONG_CALL] = TW_CLI_OR_LIBRARY(
			", as a very long call kept only its upper levels (a larger --buffer keeps more)",
			", as a very long call kept only its upper levels"),
		[TW_CAUSE_CODE_REREAD] = ", as code was read from its file again",
	};
	return causes[cause];
}

// What follows the count: for one, and for several.
static const char *const counted[TW_OMITTED_KINDS][2] = {
	[TW_OMITTED_SNAPSHOTS] = { "snapshot was dropped", "snapshots were dropped" },
	[TW_OMITTED_HISTORY] = { "thread lost history", "threads lost history" },
	[TW_OMITTED_THREADS] = { "thread was not traced", "threads were not traced" },
	[TW_OMITTED_TRACE] = { "stretch of trace was lost", "stretches of trace were lost" },
	[TW_OMITTED_SWITCHES] = { "thread lacks context switches",
				  "threads lack context switches" },
	[TW_OMITTED_SAMPLES] = { "thread lacks samples of a perf event",
				 "threads lack samples of a perf event" },
	[TW_OMITTED_KERNEL_CHANGES] = { "or more changes to the kernel's code were lost",
					"or more changes to the kernel's code were lost" },
	[TW_OMITTED_PROBES] = { "process lost probes", "processes lost probes" },
};

struct tw_omission_text tw_show_omission(const struct tw_omission *omission)
{
	struct tw_omission_text out;
	const char *what = counted[omission->kind][omission->count != 1];
	if (what)
		snprintf(out.text, sizeof(out.text), "%s %s%s", tw_show_count(omission->count).text,
			 what, tw_cause_clause(omission->cause));
	else
		snprintf(out.text, sizeof(out.text), "%s%s",
			 omission->kind == TW_OMITTED_REST ? "recording stopped early"
							   : "something was left out",
			 tw_cause_clause(omission->cause));
	return out;
}
