/* record.h: records a program, from start to end. This is what `run` and `attach` call. */
#pragma once

#include "collector/control/launch.h"
#include "collector/session/options.h"

struct tw_outcome {
	uint64_t snapshots, bytes; // in the file
	bool has_file, has_probes;
	bool hit;         // a trigger took a snapshot
	bool exited;      // recording ended because the program did
	bool interrupted; // by a signal that was sent to us alone
	int exec_error;   // the errno, if the command could not be run
	struct tw_child child;
	int signal_fd;
	sigset_t mask; // the caller's
};

// Returns when the recording is over and the program is detached. Even if it fails, tw_record_close
// must follow: until then, the signals that it handles stay blocked.
bool tw_record(const struct tw_record_options *options, FILE *notes, struct tw_outcome *out,
	       struct tw_error *err);

// Waits for a launched command and gives its exit status, as a shell would; else 0.
int tw_record_close(struct tw_outcome *outcome);
