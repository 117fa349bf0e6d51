/* values.h: --capture. Resolves its expressions in each trigger function, and reads their values.
 *
 * The collector does the reading, from outside the program, so a bad pointer cannot harm it. */
#pragma once

#include "collector/session/session.h"
#include "collector/triggers/sites.h"
#include "image/dwarf/value_path.h"

struct tw_resolved_function {
	const struct tw_image *image;
	uint64_t entry;
	struct tw_value_path paths[TW_MAX_CAPTURES]; // one that failed has no base register
};

struct tw_captured_expression {
	size_t resolved, failed; // functions
	bool reported;
	struct tw_error why; // of one that failed
};

// All but `session` starts as zero.
struct tw_values {
	const struct tw_session *session;
	TW_VEC(struct tw_resolved_function) functions;
	struct tw_captured_expression expressions[TW_MAX_CAPTURES];
	TW_VEC(char *) texts; // that snapshots point to
};

// Resolves every expression in the trigger functions among an image's sites.
bool tw_values_resolve(struct tw_values *values, struct tw_image *image, const tw_sites *sites,
		       struct tw_error *err);
// Notes each expression that some functions lack. If `is_final`, refuses one that all lack.
bool tw_values_check(struct tw_values *values, bool is_final, struct tw_error *err);

// A trigger call whose thread waits for tickwise, or did.
struct tw_held_call {
	struct tw_task *task;
	uint64_t sp;    // at its entry
	uint64_t since; // the TSC when the thread began to wait; 0 if it has given up
};

// Sets the snapshot's `captured`, from its registers and the program's memory.
bool tw_values_capture(struct tw_values *values, struct tw_held_call call,
		       struct tw_snapshot *snapshot, struct tw_error *err);
void tw_values_free(struct tw_values *values);
