/* rig.c: the two halves of the self-test, so that the test encoder can stand between them.
 *
 * `rig record FILE` steps through a round of the workload, and prints where the timed functions
 * were at run time.
 *
 * `rig judge ROUND...` exits with 0 (passed), 1 (failed) or 3 (undecided). A ROUND is a recording,
 * then the least and the most that each timed call took, in ns. */
#include "base/cleanup.h"
#include "cli/self_test_checks.h"
#include "collector/control/record.h"

#include <inttypes.h>
#include <sched.h>
#include <string.h>

#define WORDS_PER_ROUND (1 + 2 * TW_WORKLOAD_TIMED)

static const struct tw_search nowhere;

static bool record(const char *path, struct tw_error *err)
{
	tw_cleanup(tw_workload_stop) struct tw_workload workload = { 0 };
	tw_cleanup(tw_recording_close) struct tw_recording *recording = NULL;
	struct tw_workload_code code = tw_workload_code();
	char trigger[24];
	snprintf(trigger, sizeof(trigger), "%#" PRIx64, code.round);
	if (!tw_workload_start(sched_getcpu(), &workload, err))
		return false;
	// The workload spins by the clock, so the slow engine keeps its trace short.
	struct tw_record_options options = { .pid = workload.pid,
					     .output = path,
					     .source = TW_CHOOSE_STEP,
					     .stepping = TW_STEPPING_TRAP,
					     .trigger = trigger,
					     .skip = 1 };
	struct tw_outcome outcome;
	bool recorded = tw_record(&options, NULL, &outcome, err);
	tw_record_close(&outcome);
	if (!recorded || !tw_recording_open(path, &nowhere, &recording, err))
		return false;
	uint64_t bias = recording->snapshots.items->address - code.round;
	for (size_t i = 0; i < TW_WORKLOAD_TIMED; i++)
		printf("%#" PRIx64 "\n", bias + code.timed[i]);
	return true;
}

static bool judge(struct tw_self_test_checks *checks, char **words, struct tw_error *err)
{
	tw_cleanup(tw_recording_close) struct tw_recording *recording = NULL;
	struct tw_workload_round round = { 0 };
	for (size_t i = 0; i < TW_WORKLOAD_TIMED; i++)
		round.timed[i] = (struct tw_workload_time){ strtoull(words[1 + 2 * i], NULL, 10),
							    strtoull(words[2 + 2 * i], NULL, 10) };
	return tw_recording_open(words[0], &nowhere, &recording, err) &&
	       tw_self_test_judge(checks, recording, &round, true, err);
}

static int fail(const struct tw_error *err)
{
	tw_error_print(stderr, err);
	return 2;
}

int main(int argc, char **argv)
{
	struct tw_error err;
	if (argc == 3 && strcmp(argv[1], "record") == 0)
		return record(argv[2], &err) ? 0 : fail(&err);
	struct tw_self_test_checks checks = { 0 };
	for (int at = 2; at + WORDS_PER_ROUND <= argc; at += WORDS_PER_ROUND)
		if (!judge(&checks, argv + at, &err))
			return fail(&err);
	tw_self_test_print(&checks);
	printf("%" PRIu64 " overflows in %" PRIu64 " bytes\n", checks.overflows, checks.bytes);
	enum tw_check_state state = tw_self_test_state(&checks);
	return state == TW_CHECK_UNDECIDED ? 3 : state == TW_CHECK_FAILED;
}
