#include "cli/catch.h"

#include "base/cleanup.h"
#include "output/commands/next_command.h"

#include <inttypes.h>
#include <string.h>

bool tw_catch_threshold(const struct tw_activity *activity, const struct tw_activity_row *row,
			const char *typed, tw_time *out, struct tw_error *err)
{
	struct tw_duration duration;
	if (row->function < TW_FUNCTION_FIRST)
		return tw_fail(err, TW_USAGE, "select one that is", "%s is no function",
			       row->live.name);
	if (row->live.dropped)
		return tw_fail(err, TW_USAGE, "choose its caller, or raise --max-overhead",
			       "its probes have been dropped");
	if (typed)
		return tw_parse_duration(typed, &duration, err) &&
		       tw_duration_in(duration, activity->until->summary.unit, out, err);
	return tw_activity_slow_threshold(activity, row, out, err) &&
	       (*out != TW_NO_TIME || tw_fail(err, TW_USAGE, "S lets you type a duration",
					      "none of its calls has ended yet"));
}

struct tw_catch tw_catch_begin(struct tw_reducer *reducer, uint32_t function, tw_time threshold)
{
	return (struct tw_catch){ TW_CATCH_WAITING, function, threshold,
				  .slow_calls =
					  tw_reducer_calls_over(reducer, function, threshold) };
}

bool tw_catch_fires(struct tw_catch *catching, struct tw_reducer *reducer, uint64_t snapshots)
{
	if (catching->state != TW_CATCH_WAITING ||
	    tw_reducer_calls_over(reducer, catching->function, catching->threshold) ==
		    catching->slow_calls)
		return false;
	catching->state = TW_CATCH_TAKING;
	catching->snapshot = snapshots + 1;
	return true;
}

bool tw_catch_finish(struct tw_catch *catching, uint64_t snapshots)
{
	if (catching->state != TW_CATCH_TAKING)
		return false;
	catching->state = TW_CATCH_WRITTEN;
	catching->snapshot = snapshots >= catching->snapshot ? catching->snapshot : 0;
	return true;
}

char *tw_catch_describe(const struct tw_catch *caught, const char *name, const char *path)
{
	if (!caught->snapshot)
		return strdup("No snapshot was written, as the file has reached --max-size.");
	char verb[64] = "explain";
	if (caught->snapshot > 1)
		snprintf(verb, sizeof(verb), "explain --snapshot %" PRIu64, caught->snapshot);
	tw_cleanup(tw_free) char *command = tw_next_command(verb, name, path, NULL);
	return command ? tw_asprintf("Caught it: %s", command) : NULL;
}
