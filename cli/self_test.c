#include "cli/self_test.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "collector/control/record.h"
#include "collector/doctor/workload.h"
#include "collector/host/machine.h"
#include "collector/sources/pt/detect.h"
#include "decoder/timeline/resolve.h"
#include "decoder/timeline/spans.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/utsname.h>

#define TIMEOUT_NS INT64_C(60000000000)
#define RING_BYTES (512 << 10)
// The two clocks may differ this much in rate, and each reading by a few nanoseconds.
#define RATE_SLACK 0.002
#define READING_SLACK_NS 50

struct timed_call {
	tw_time duration, min, max;
};

// What the timeline says of one round of the workload. It has no padding, so memcmp compares it.
struct seen {
	uint64_t tree_calls, tree_top, tree_bottom, timed_calls, cut_spans;
	struct timed_call timed[TW_WORKLOAD_TIMED];
	tw_time off_cpu;
	uint64_t branches, gaps[TW_GAP_KINDS];
};

struct watcher {
	struct tw_functions *functions;
	const struct tw_workload_code *code;
	const struct tw_image *program;
	struct seen seen;
};

static void watch_span(struct watcher *watcher, const struct tw_span *span)
{
	struct seen *seen = &watcher->seen;
	struct tw_function function = tw_functions_get(watcher->functions, span->function);
	if (span->flags & TW_SPAN_TRIGGER)
		watcher->program = function.image;
	seen->cut_spans += (span->flags & TW_SPAN_CUT) != 0;
	if (span->function == TW_FUNCTION_OFF_CPU)
		seen->off_cpu += span->end - span->start;
	if (!function.image || function.image != watcher->program)
		return;
	if (function.address == watcher->code->tree) {
		if (!seen->tree_calls++)
			seen->tree_top = span->depth;
		seen->tree_bottom = TW_MAX(seen->tree_bottom, span->depth);
	} else if (function.address == watcher->code->spin ||
		   function.address == watcher->code->sleep) {
		seen->timed[seen->timed_calls++ % TW_WORKLOAD_TIMED] =
			(struct timed_call){ span->end - span->start, span->duration_min,
					     span->duration_max };
	}
}

static bool decode(const struct tw_recording *recording, enum tw_engine engine,
		   const struct tw_workload *workload, struct seen *out, struct tw_error *err)
{
	tw_cleanup(tw_timeline_close) struct tw_timeline *timeline = NULL;
	struct tw_decode_options options = { .engine = engine };
	struct tw_filter filter = { .call = TW_CALL_TRIGGER };
	if (!tw_timeline_open(recording, &options, &timeline, err) ||
	    !tw_timeline_read_totals(timeline, &(struct tw_filter){ 0 }, err))
		return false;
	struct watcher watcher = { .functions = tw_timeline_functions(timeline),
				   .code = &workload->code };
	const struct tw_totals *totals = tw_timeline_seen(timeline);
	watcher.seen.branches = totals->branches;
	memcpy(watcher.seen.gaps, totals->gaps, sizeof(totals->gaps));
	if (!tw_timeline_resolve(timeline, &filter, err))
		return false;
	struct tw_span_cursor spans = tw_spans_open(timeline, &filter, TW_BY_ENTRY, err);
	while (tw_spans_next_track(&spans))
		for (const struct tw_span *span; (span = tw_spans_next(&spans));)
			watch_span(&watcher, span);
	*out = watcher.seen;
	return !spans.failed;
}

// Gives 1 for a failure, so that they can be added up.
static tw_printf(2) unsigned check(bool passed, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	fputs(passed ? "  ok    " : "  FAIL  ", stdout);
	vprintf(format, args);
	putchar('\n');
	va_end(args);
	return !passed;
}

static unsigned check_flow(const struct seen *seen, const struct seen *reference)
{
	unsigned failures = 0;
	for (enum tw_gap gap = 0; gap < TW_GAP_KINDS; gap++)
		if (seen->gaps[gap])
			failures += check(false, "%" PRIu64 " gaps: %s", seen->gaps[gap],
					  tw_gap_name(gap));
	failures +=
		check(!memcmp(seen, reference, sizeof(*seen)),
		      "%s branches; libipt's engine finds %s, and the same calls",
		      tw_show_count(seen->branches).text, tw_show_count(reference->branches).text);
	uint64_t depth = seen->tree_bottom - seen->tree_top + 1;
	return failures + check(seen->tree_calls == TW_WORKLOAD_TREE_CALLS &&
					depth == TW_WORKLOAD_TREE_DEPTH &&
					seen->timed_calls == TW_WORKLOAD_TIMED && !seen->cut_spans,
				"%" PRIu64 " of %d calls, %" PRIu64 " of %d deep, %" PRIu64 " cut",
				seen->tree_calls + seen->timed_calls,
				TW_WORKLOAD_TREE_CALLS + TW_WORKLOAD_TIMED, depth,
				TW_WORKLOAD_TREE_DEPTH, seen->cut_spans);
}

static struct tw_shown show(tw_time time)
{
	return tw_show_time(time, TW_UNIT_NS);
}

// The decoded bounds must overlap the measured ones. With cycle counts, the estimate itself must
// lie within them.
static unsigned check_duration(const struct timed_call *call, const struct tw_workload_time *truth,
			       bool precise)
{
	tw_time inside = (tw_time)truth->inside_ns * TW_TIME_SCALE;
	tw_time outside = (tw_time)truth->outside_ns * TW_TIME_SCALE;
	tw_time slack = (tw_time)((double)outside * RATE_SLACK + READING_SLACK_NS * TW_TIME_SCALE);
	tw_time least = precise ? call->duration : call->min;
	tw_time most = precise ? call->duration : call->max;
	return check(most >= inside - slack && least <= outside + slack,
		     "a call of %s to %s reads as %s (%s to %s)", show(inside).text,
		     show(outside).text, show(call->duration).text, show(call->min).text,
		     show(call->max).text);
}

static void print_setup(const char *title, const struct tw_recording *recording)
{
	const struct tw_pt_setup *pt = &recording->setup.pt;
	printf("%s: cyc=%d noretcomp=%d mtc=%d mtc_period=%u psb_period=%u, ratios %u and %u:%u\n",
	       title, pt->cyc, pt->noretcomp, pt->mtc, pt->mtc_period, pt->psb_period,
	       pt->nonturbo_ratio, pt->tsc_ratio_n, pt->tsc_ratio_d);
}

static bool record(const struct tw_workload *workload, enum tw_timing timing, const char *path,
		   struct tw_error *err)
{
	char trigger[24];
	snprintf(trigger, sizeof(trigger), "%#" PRIx64, workload->code.round);
	struct tw_record_options options = {
		.pid = workload->pid,
		.output = path,
		.duration = { TIMEOUT_NS * TW_TIME_SCALE, TW_UNIT_NS },
		.source = TW_CHOOSE_PT,
		.trigger = trigger,
		.skip = 1,
		.buffer = RING_BYTES,
		.timing = timing,
	};
	struct tw_outcome outcome;
	bool recorded = tw_record(&options, NULL, &outcome, err);
	tw_record_close(&outcome);
	return recorded;
}

static bool test_timing(const struct tw_pt_support *support, enum tw_timing timing,
			const char *path, unsigned *failures, struct tw_error *err)
{
	tw_cleanup(tw_workload_stop) struct tw_workload workload = { 0 };
	tw_cleanup(tw_recording_close) struct tw_recording *recording = NULL;
	static const struct tw_search nowhere;
	if (!tw_workload_start(&workload, err) || !record(&workload, timing, path, err) ||
	    !tw_recording_open(path, &nowhere, &recording, err))
		return false;
	print_setup(timing == TW_TIMING_PRECISE ? "--timing precise" : "--timing light", recording);
	const struct tw_workload_time *truth =
		recording->snapshots.len == 1
			? tw_workload_times(&workload, recording->snapshots.items->args[0])
			: NULL;
	if (!truth)
		return tw_fail(err, TW_UNAVAILABLE, "", "the trigger did not catch a call");
	struct seen seen, reference;
	if (!decode(recording, TW_ENGINE_FAST, &workload, &seen, err) ||
	    !decode(recording, TW_ENGINE_LIBIPT, &workload, &reference, err))
		return false;
	*failures += check_flow(&seen, &reference);
	for (size_t i = 0; i < TW_WORKLOAD_TIMED; i++)
		*failures += check_duration(&seen.timed[i], &truth[i], recording->setup.pt.cyc);
	// With no timing packets, nothing says when the thread left user space.
	if (support->kernel_clock && (recording->setup.pt.cyc || recording->setup.pt.mtc))
		*failures += check(
			seen.off_cpu >= (tw_time)TW_WORKLOAD_SLEEP_NS / 4 * TW_TIME_SCALE,
			"the last one sleeps, and %s show as [off-cpu]", show(seen.off_cpu).text);
	return true;
}

// A recording that fails a check is kept, for the bug report.
static bool test_in(const char *folder, const struct tw_pt_support *support, enum tw_timing timing)
{
	char path[PATH_MAX + 16];
	snprintf(path, sizeof(path), "%s/%s.data", folder,
		 timing == TW_TIMING_PRECISE ? "precise" : "light");
	unsigned failures = 0;
	struct tw_error why;
	if (!test_timing(support, timing, path, &failures, &why))
		failures += check(false, "%s", why.cause);
	if (!failures)
		unlink(path);
	return !failures;
}

void tw_print_machine(void)
{
	struct tw_processor cpu = tw_this_processor();
	struct utsname system = { 0 };
	uname(&system);
	tw_text_print(stdout, cpu.brand);
	printf(" (%u/%u/%u), Linux %s%s%s\n", cpu.family, cpu.model, cpu.stepping, system.release,
	       cpu.is_virtual ? ", in a virtual machine" : "",
	       tw_in_container() ? ", in a container" : "");
}

bool tw_self_test(struct tw_error *err)
{
	struct tw_pt_support support;
	if (!tw_pt_detect(&(struct tw_record_options){ .buffer = RING_BYTES }, &support, err))
		return false;
	char folder[PATH_MAX];
	const char *temporary = getenv("TMPDIR");
	snprintf(folder, sizeof(folder), "%s/tickwise-XXXXXX", temporary ? temporary : P_tmpdir);
	if (!mkdtemp(folder))
		return tw_fail_errno(err, "cannot create %s", folder);
	fputs("tickwise " TW_VERSION " on ", stdout);
	tw_print_machine();
	bool passed = test_in(folder, &support, TW_TIMING_PRECISE);
	if (support.config.pmu.has_cyc)
		passed &= test_in(folder, &support, TW_TIMING_LIGHT);
	rmdir(folder);
	if (passed) {
		puts("All checks passed.");
		return true;
	}
	fflush(stdout);
	return tw_fail(
		err, TW_UNAVAILABLE,
		"please report this, with the lines above and `tickwise pack` of each recording",
		"the self-test failed; its recordings are in %s", folder);
}
