#include "collector/session/options.h"

static bool conflict(const char *first, const char *second, struct tw_error *err)
{
	return tw_fail(err, TW_USAGE, "leave out one of them", "%s does not go with %s", first,
		       second);
}

bool tw_record_options_check(const struct tw_record_options *options, struct tw_error *err)
{
	if (tw_times_every_call(options) && !options->trigger)
		return tw_fail(
			err, TW_USAGE, "add --trigger FUNC, the function whose calls to time",
			"%s needs a trigger", options->slowest ? "--slowest" : "--slower-than");
	if (options->region && (options->trigger || options->trigger_entry))
		return conflict("--region", options->trigger ? "--trigger" : "--trigger-entry",
				err);
	if (options->region && options->every.value)
		return conflict("--region", "--every", err);
	if (options->slowest && (options->full || options->every.value))
		return conflict("--slowest", options->full ? "--full" : "--every", err);
	if (options->slowest && options->trigger_entry)
		return conflict("--slowest", "--trigger-entry", err);
	return true;
}
