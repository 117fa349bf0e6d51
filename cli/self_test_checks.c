#include "cli/self_test_checks.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "decoder/timeline/spans.h"
#include "recording/format/timing.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

// The two clocks may differ this much in rate, and each reading by a few nanoseconds.
#define RATE_SLACK 0.002
#define READING_SLACK_NS 50
// A few MTC periods.
#define WIDEST_BOUNDS_NS 2000
// Between overflows, a subtree of this height must be seen whole.
#define LOWEST_TELLING_TREE 4

// Spans with these flags make no claim to be one whole call.
#define NOT_WHOLE (TW_SPAN_CUT | TW_SPAN_UNCERTAIN)

// What the timeline shows of the last round, which is all that follows the last comparison.
struct seen_round {
	struct tw_span tree[2 * TW_WORKLOAD_TREE_CALLS]; // by entry; gaps may cut calls in two
	struct tw_span timed[TW_WORKLOAD_TIMED];
	size_t tree_len, timed_calls[TW_WORKLOAD_TIMED];
	uint64_t gaps;
	tw_time off_cpu;
};

struct decoded {
	struct seen_round round;
	struct tw_totals totals;
	uint64_t bytes;
	uint64_t digest; // of every span's times and flags
};

static void add_call(struct seen_round *round, const struct tw_workload_code *code,
		     uint64_t address, const struct tw_span *span)
{
	if (address == code->tree && round->tree_len < TW_COUNT(round->tree))
		round->tree[round->tree_len++] = *span;
	for (size_t i = 0; i < TW_WORKLOAD_TIMED; i++) {
		if (address == code->timed[i] && !(span->flags & TW_SPAN_CUT)) {
			round->timed[i] = *span;
			round->timed_calls[i]++;
		}
	}
}

static void read_track(struct tw_span_cursor *spans, const struct tw_functions *functions,
		       struct decoded *out)
{
	struct tw_workload_code code = tw_workload_code();
	const struct tw_image *program = NULL;
	for (const struct tw_span *span; (span = tw_spans_next(spans));) {
		struct tw_function function = tw_functions_get(functions, span->function);
		const uint64_t facts[] = { out->digest, function.address, span->start,
					   span->end,   span->depth,      span->flags };
		out->digest = tw_hash_bytes(facts, sizeof(facts));
		if (function.image && function.address == code.compare) {
			program = function.image;
			out->round = (struct seen_round){ 0 };
		} else if (tw_function_is_gap(span->function)) {
			out->round.gaps++;
		} else if (span->function == TW_FUNCTION_OFF_CPU) {
			out->round.off_cpu += span->end - span->start;
		} else if (function.image && (!program || function.image == program)) {
			add_call(&out->round, &code, function.address, span);
		}
	}
	out->bytes += spans->track->bytes;
	tw_totals_add(&out->totals, &spans->totals);
}

static bool decode(const struct tw_recording *recording, enum tw_engine engine, struct decoded *out,
		   struct tw_error *err)
{
	tw_cleanup(tw_timeline_close) struct tw_timeline *timeline = NULL;
	if (!tw_timeline_open(recording, &(struct tw_decode_options){ .engine = engine }, &timeline,
			      err))
		return false;
	static const struct tw_filter everything;
	tw_cleanup(tw_spans_close) struct tw_span_cursor spans =
		tw_spans_open(timeline, &everything, TW_BY_ENTRY, err);
	while (tw_spans_next_track(&spans))
		read_track(&spans, tw_timeline_functions(timeline), out);
	return !spans.failed;
}

// A failure outweighs any number of passes, and a pass any lack of evidence.
static tw_printf(3) void conclude(struct tw_self_test_check *check, enum tw_check_state state,
				  const char *format, ...)
{
	if (state < check->state)
		return;
	check->state = state;
	va_list args;
	va_start(args, format);
	vsnprintf(check->text, sizeof(check->text), format, args);
	va_end(args);
}

static enum tw_check_state passed_if(bool right)
{
	return right ? TW_CHECK_PASSED : TW_CHECK_FAILED;
}

static struct tw_shown show(tw_time time)
{
	return tw_show_time(time, TW_UNIT_NS);
}

static void check_decoding(struct tw_self_test_check *check, const struct tw_totals *totals)
{
	conclude(check, TW_CHECK_PASSED, "no gaps but overflows");
	for (enum tw_gap gap = 0; gap < TW_GAP_KINDS; gap++)
		if (totals->gaps[gap] && gap != TW_GAP_OVERFLOW)
			conclude(check, TW_CHECK_FAILED, "%" PRIu64 " gaps: %s", totals->gaps[gap],
				 tw_gap_name(gap));
}

static void check_engines(struct tw_self_test_check *check, const struct decoded *fast,
			  const struct decoded *libipt)
{
	bool same_calls = fast->digest == libipt->digest;
	conclude(check, passed_if(same_calls && fast->totals.branches == libipt->totals.branches),
		 "%s branches; libipt's engine finds %s, and %s calls",
		 tw_show_count(fast->totals.branches).text,
		 tw_show_count(libipt->totals.branches).text, same_calls ? "the same" : "other");
}

// The height of the tree under a call, or 0 unless that is a full binary tree.
static unsigned full_height(const struct seen_round *round, size_t root)
{
	const struct tw_span *top = &round->tree[root];
	size_t calls = 1;
	unsigned height = 1;
	for (; root + calls < round->tree_len && top[calls].depth > top->depth &&
	       top[calls].start < top->end;
	     calls++)
		height = TW_MAX(height, top[calls].depth - top->depth + 1);
	return height <= TW_WORKLOAD_TREE_DEPTH && calls == (1U << height) - 1 ? height : 0;
}

static void check_tree(struct tw_self_test_check *check, const struct seen_round *round)
{
	unsigned calls = 0, highest = 0, misshapen = 0;
	for (size_t i = 0; i < round->tree_len; i++) {
		calls += !(round->tree[i].flags & TW_SPAN_CUT_START);
		if (round->tree[i].flags & (NOT_WHOLE | TW_SPAN_HAS_GAP))
			continue;
		unsigned height = full_height(round, i);
		highest = TW_MAX(highest, height);
		misshapen += !height;
	}
	bool complete = calls == TW_WORKLOAD_TREE_CALLS && highest == TW_WORKLOAD_TREE_DEPTH;
	enum tw_check_state state = passed_if(!misshapen && calls <= TW_WORKLOAD_TREE_CALLS &&
					      (complete || round->gaps));
	if (state == TW_CHECK_PASSED && highest < LOWEST_TELLING_TREE)
		state = TW_CHECK_UNDECIDED;
	conclude(check, state,
		 "%u of %d recursive calls, %u misshapen, with %" PRIu64 " gap%s in the round",
		 calls, TW_WORKLOAD_TREE_CALLS, misshapen, round->gaps,
		 round->gaps == 1 ? "" : "s");
}

static bool has_timing_packets(const struct tw_pt_setup *setup)
{
	return setup->cyc || setup->mtc;
}

// The decoded bounds must overlap the measured ones; under precise timing with no overflow, the
// estimate itself must. Bounds that an overflow has made wide prove nothing.
static enum tw_check_state judge_duration(const struct tw_span *call, tw_time inside,
					  tw_time outside, const struct tw_pt_setup *setup,
					  bool overflowed)
{
	tw_time slack = (tw_time)((double)outside * RATE_SLACK + READING_SLACK_NS * TW_TIME_SCALE);
	bool exact = tw_pt_timing(setup) == TW_TIMING_PRECISE && !overflowed;
	tw_time least = exact ? call->end - call->start : call->duration_min;
	tw_time most = exact ? call->end - call->start : call->duration_max;
	if (most < inside - slack || least > outside + slack)
		return call->flags & TW_SPAN_UNCERTAIN ? TW_CHECK_UNDECIDED : TW_CHECK_FAILED;
	bool wide = most - least > slack + (tw_time)WIDEST_BOUNDS_NS * TW_TIME_SCALE;
	return wide && overflowed && has_timing_packets(setup) ? TW_CHECK_UNDECIDED
							       : TW_CHECK_PASSED;
}

static void check_duration(struct tw_self_test_check *check, const struct decoded *decoded,
			   size_t index, const struct tw_workload_time *truth,
			   const struct tw_pt_setup *setup)
{
	const struct tw_span *call = &decoded->round.timed[index];
	size_t calls = decoded->round.timed_calls[index];
	tw_time inside = (tw_time)truth->inside_ns * TW_TIME_SCALE;
	tw_time outside = (tw_time)truth->outside_ns * TW_TIME_SCALE;
	if (calls != 1)
		conclude(check,
			 !calls && decoded->round.gaps ? TW_CHECK_UNDECIDED : TW_CHECK_FAILED,
			 "a call of %s was timed %zu times", show(inside).text, calls);
	else
		conclude(check,
			 judge_duration(call, inside, outside, setup,
					decoded->totals.gaps[TW_GAP_OVERFLOW]),
			 "a call of %s to %s reads as %s (%s to %s)", show(inside).text,
			 show(outside).text, show(call->end - call->start).text,
			 show(call->duration_min).text, show(call->duration_max).text);
}

static void check_off_cpu(struct tw_self_test_check *check, const struct seen_round *round)
{
	bool shown = round->off_cpu >= (tw_time)TW_WORKLOAD_SLEEP_NS / 4 * TW_TIME_SCALE;
	conclude(check, !shown && round->gaps ? TW_CHECK_UNDECIDED : passed_if(shown),
		 "the last one sleeps, and %s show as [off-cpu]", show(round->off_cpu).text);
}

bool tw_self_test_judge(struct tw_self_test_checks *checks, const struct tw_recording *recording,
			const struct tw_workload_round *round, bool expects_off_cpu,
			struct tw_error *err)
{
	struct decoded fast = { 0 }, libipt = { 0 };
	if (!decode(recording, TW_ENGINE_FAST, &fast, err) ||
	    !decode(recording, TW_ENGINE_LIBIPT, &libipt, err))
		return false;
	checks->bytes += fast.bytes;
	checks->overflows += fast.totals.gaps[TW_GAP_OVERFLOW];
	checks->user_time += fast.totals.user_time;

	const struct tw_pt_setup *setup = &recording->setup.pt;
	check_decoding(&checks->items[TW_CHECK_DECODING], &fast.totals);
	check_engines(&checks->items[TW_CHECK_ENGINES], &fast, &libipt);
	check_tree(&checks->items[TW_CHECK_TREE], &fast.round);
	for (size_t i = 0; i < TW_WORKLOAD_TIMED; i++)
		check_duration(&checks->items[TW_CHECK_DURATION + i], &fast, i, &round->timed[i],
			       setup);
	// With no timing packets, nothing says when the thread left user space.
	if (expects_off_cpu && has_timing_packets(setup))
		check_off_cpu(&checks->items[TW_CHECK_OFF_CPU], &fast.round);
	return true;
}

enum tw_check_state tw_self_test_state(const struct tw_self_test_checks *checks)
{
	enum tw_check_state state = TW_CHECK_PASSED;
	for (const struct tw_self_test_check *check = checks->items;
	     check < checks->items + TW_CHECK_KINDS; check++) {
		if (check->state == TW_CHECK_FAILED)
			return TW_CHECK_FAILED;
		if (check->state == TW_CHECK_UNDECIDED && check->text[0])
			state = TW_CHECK_UNDECIDED;
	}
	return state;
}

void tw_self_test_print(const struct tw_self_test_checks *checks)
{
	for (const struct tw_self_test_check *check = checks->items;
	     check < checks->items + TW_CHECK_KINDS; check++)
		if (check->text[0])
			printf("  %-6s%s%s\n", check->state == TW_CHECK_PASSED ? "ok" : "FAIL",
			       check->text,
			       check->state == TW_CHECK_UNDECIDED
				       ? ": every recording lost too much"
				       : "");
}
