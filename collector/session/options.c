#include "collector/session/options.h"

#include "image/dwarf/value_path.h"

static bool conflict(const char *first, const char *second, struct tw_error *err)
{
	return tw_fail(err, TW_USAGE, "leave out one of them", "%s does not go with %s", first,
		       second);
}

static bool check_captures(const struct tw_record_options *options, struct tw_error *err)
{
	if (options->captures.len && !tw_trigger_name(options))
		return tw_fail(err, TW_USAGE,
			       "add --trigger FUNC, the function whose values to keep",
			       "--capture needs a trigger");
	if (options->captures.len > TW_MAX_CAPTURES)
		return tw_fail(err, TW_USAGE, "leave some out",
			       "--capture takes up to %d expressions", TW_MAX_CAPTURES);
	struct tw_error why;
	tw_vec_each(expression, &options->captures)
		if (!tw_value_check_syntax(*expression, &why))
			return tw_fail(err, TW_USAGE, why.remedy, "cannot capture '%.200s': %s",
				       *expression, why.cause);
	return true;
}

bool tw_record_options_check(const struct tw_record_options *options, struct tw_error *err)
{
	if (tw_times_every_call(options) && !options->trigger)
		return tw_fail(
			err, TW_USAGE, "add --trigger FUNC, the function whose calls to time",
			"%s needs a trigger", options->slowest ? "--slowest" : "--slower-than");
	if (options->sampling.on_cpu && !tw_times_every_call(options))
		return tw_fail(
			err, TW_USAGE, "add one of them, or give --on-cpu when reading",
			"--on-cpu changes only how --slower-than and --slowest judge a call");
	if (options->region && (options->trigger || options->trigger_entry))
		return conflict("--region", options->trigger ? "--trigger" : "--trigger-entry",
				err);
	if (options->summary && options->full)
		return conflict("--summary", "--full", err);
	if (options->summary && options->kernel)
		return conflict("--summary", "--kernel", err);
	if (options->region && options->every.value)
		return conflict("--region", "--every", err);
	if (options->slowest && (options->full || options->every.value))
		return conflict("--slowest", options->full ? "--full" : "--every", err);
	if (options->slowest && options->trigger_entry)
		return conflict("--slowest", "--trigger-entry", err);
	return check_captures(options, err);
}
