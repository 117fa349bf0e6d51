/* self_test_checks.h: judges recordings of the self-test's workload.
 *
 * A healthy CPU overflows, and an overflow may hide any call. So what a recording shows must be
 * right, and a check whose evidence was lost stays undecided until another recording decides it. */
#pragma once

#include "collector/doctor/workload.h"
#include "decoder/track.h"
#include "recording/reader/contents.h"

enum tw_check_state { TW_CHECK_UNDECIDED, TW_CHECK_PASSED, TW_CHECK_FAILED };

enum tw_check_kind {
	TW_CHECK_DECODING,
	TW_CHECK_ENGINES,
	TW_CHECK_TREE,
	TW_CHECK_DURATION, // one for each timed function
	TW_CHECK_OFF_CPU = TW_CHECK_DURATION + TW_WORKLOAD_TIMED,
	TW_CHECK_KINDS,
};

struct tw_self_test_check {
	enum tw_check_state state;
	char text[160]; // what was found; empty if the check does not apply
};

// What the recordings of one setting on one core show together. It starts zeroed.
struct tw_self_test_checks {
	struct tw_self_test_check items[TW_CHECK_KINDS];
	uint64_t bytes, overflows;
	tw_time user_time;
};

// Adds a recording that ends with `round`. It fails only if that cannot be decoded at all.
bool tw_self_test_judge(struct tw_self_test_checks *checks, const struct tw_recording *recording,
			const struct tw_workload_round *round, bool expects_off_cpu,
			struct tw_error *err);

// Failed if any check has failed, else undecided if any is.
enum tw_check_state tw_self_test_state(const struct tw_self_test_checks *checks);
// A line for each check. One that is still undecided counts as failed.
void tw_self_test_print(const struct tw_self_test_checks *checks);
