#include "output/commands/losses.h"

#include "base/limits.h"
#include "base/wording.h"

#define MAX_LISTED_FUNCTIONS 3
// Fewer overflows than this are not worth a change of settings.
#define FREQUENT_OVERFLOWS 10
// P-cores have been measured at one overflow in 18 KiB of trace or more, and E-cores at one in 800
// bytes or less.
#define E_CORE_BYTES_PER_OVERFLOW 4096
#define PIN_TO_P_CORES \
	"on a hybrid CPU, P-cores overflow far less than E-cores, so pin the program to them with taskset"

#define ADD_CLAUSE(format, ...) \
	tw_buffer_format(out, "%s" format, out->len > start ? "; " : "", __VA_ARGS__)

static void describe_omissions(const struct tw_recording *recording, const struct tw_filter *filter,
			       size_t start, struct tw_buffer *out)
{
	// Each snapshot has its own, so they are summed by kind and cause.
	uint64_t counts[TW_OMITTED_KINDS][TW_CAUSES] = { 0 }, listed = 0;
	tw_vec_each(omission, &recording->omissions) {
		if (tw_omission_applies(recording, filter, omission))
			counts[omission->kind][omission->cause] += TW_MAX(omission->count, 1);
		listed += omission->kind == TW_OMITTED_THREADS;
	}
	if (!listed)
		counts[TW_OMITTED_THREADS][TW_CAUSE_UNKNOWN] =
			tw_untraced_threads(recording, filter);
	for (struct tw_omission sum = { 0 }; sum.kind < TW_OMITTED_KINDS; sum.kind++)
		for (sum.cause = 0; sum.cause < TW_CAUSES; sum.cause++)
			if ((sum.count = counts[sum.kind][sum.cause]))
				ADD_CLAUSE("%s", tw_show_omission(&sum).text);
}

static void list_functions(struct tw_timeline *timeline, enum tw_function_loss loss,
			   struct tw_buffer *out)
{
	uint32_t functions[MAX_LISTED_FUNCTIONS];
	size_t count = tw_undercounted_functions(timeline, loss, functions, TW_COUNT(functions));
	for (size_t i = 0; i < TW_MIN(count, MAX_LISTED_FUNCTIONS); i++)
		tw_buffer_format(out, "%s %s", i ? "," : "",
				 tw_short_name(tw_timeline_short_names(timeline),
					       tw_function_name(tw_timeline_functions(timeline),
								functions[i])));
	if (count > MAX_LISTED_FUNCTIONS)
		tw_buffer_format(
			out, " and %zu more%s", count - MAX_LISTED_FUNCTIONS,
			TW_CLI_OR_LIBRARY(" ('tickwise probes --skipped' lists them)", ""));
}

void tw_losses_describe(struct tw_timeline *timeline, const struct tw_filter *filter,
			unsigned losses, struct tw_buffer *out)
{
	size_t start = out->len;
	if (losses & TW_LOSS_CUT_OFF)
		ADD_CLAUSE("%s", "the file is cut off, or is still being recorded");
	if (losses & TW_LOSS_OMITTED)
		describe_omissions(tw_timeline_recording(timeline), filter, start, out);
	if (losses & TW_LOSS_WRAPPED)
		ADD_CLAUSE("a trigger call was longer than the ring buffer%s",
			   TW_CLI_OR_LIBRARY(" (--buffer)", ""));
	if (losses & TW_LOSS_CUT_CALL)
		ADD_CLAUSE("%s", "the trace holds only a part of the call");
	if (losses & TW_LOSS_GAP)
		ADD_CLAUSE("%s", "the trace has gaps");
	if (losses & TW_LOSS_STACKS)
		ADD_CLAUSE("the summary tells only %s call stacks apart",
			   tw_show_count(TW_MAX_SUMMARY_STACKS).text);
	if (losses & TW_LOSS_UNPROBED) {
		ADD_CLAUSE("%s", "code that could not be probed also calls");
		list_functions(timeline, TW_LOSS_UNPROBED, out);
	}
	if (losses & TW_LOSS_BY_POINTER)
		ADD_CLAUSE("%s", "calls through a pointer to a library function have no probe");
	if (losses & TW_LOSS_DROPPED) {
		ADD_CLAUSE("%s took the probes off",
			   TW_CLI_OR_LIBRARY("--max-overhead", "the limit on overhead"));
		list_functions(timeline, TW_LOSS_DROPPED, out);
	}
}

static uint64_t bytes_decoded(const struct tw_timeline *timeline)
{
	size_t count;
	uint64_t bytes = 0;
	for (const struct tw_track *track = tw_timeline_tracks(timeline, &count); count--; track++)
		bytes += tw_timeline_track_seen(timeline, track->index) ? track->bytes : 0;
	return bytes;
}

const char *tw_gaps_remedy(const struct tw_timeline *timeline, const struct tw_filter *filter)
{
	const struct tw_summary *summary = tw_timeline_summary(timeline, filter);
	const uint64_t *gaps = tw_timeline_seen(timeline)->gaps;
	const struct tw_pt_setup *pt = &tw_timeline_recording(timeline)->setup.pt;
	if (gaps[TW_GAP_MISSING_IMAGE] && !summary)
		return TW_CLI_OR_LIBRARY(
			"give the images with --images PATH, or run 'tickwise pack' where it was recorded",
			"name the image files, their folder or a perf archive in `images`");
	if (gaps[TW_GAP_JIT] > gaps[TW_GAP_OVERFLOW])
		return "have the runtime describe its JIT code, and record again: node --perf-prof, java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, python -X perf, DOTNET_PerfMapEnabled=1";
	if (gaps[TW_GAP_OVERFLOW] < FREQUENT_OVERFLOWS)
		return TW_CLI_OR_LIBRARY(summary ? "'tickwise graph' shows in which functions"
						 : "'tickwise calls --all' shows where",
					 "they have rows of their own, named [gap: ...]");
	if ((summary ? summary->bytes : bytes_decoded(timeline)) / gaps[TW_GAP_OVERFLOW] <
	    E_CORE_BYTES_PER_OVERFLOW)
		return pt->noretcomp
			       ? TW_CLI_OR_LIBRARY(PIN_TO_P_CORES "; --timing balanced helps too",
						   PIN_TO_P_CORES)
			       : PIN_TO_P_CORES;
	if (!pt->noretcomp && !pt->cyc)
		return "on a hybrid CPU, P-cores overflow less than E-cores";
	return TW_CLI_OR_LIBRARY(pt->noretcomp ? "--timing balanced records with fewer overflows"
					       : "--timing light records with fewer overflows",
				 "less precise timing records with fewer overflows");
}
