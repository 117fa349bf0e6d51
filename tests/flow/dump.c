/* dump.c: prints all that the flow cursor returns, including what `tickwise branches` leaves out.
 *
 * Usage: dump RECORDING fast|libipt totals|calls|branches JOBS */
#include "base/cleanup.h"
#include "decoder/pt/flow.h"

#include <inttypes.h>
#include <string.h>

static void print_branches(const struct tw_branch_batch *batch)
{
	static const char *const kinds[] = { "call",      "return",   "jump",      "taken",
					     "not-taken", "syscall",  "interrupt", "resume",
					     "gap",       "tx-begin", "tx-commit", "tx-abort",
					     "end",       "in-kernel" };
	for (const struct tw_branch *b = batch->items; b < batch->items + batch->len; b++)
		printf("%s %" PRIu64 " %" PRIu64 " %" PRIu32 " %" PRId64 " %" PRId64 " %" PRId64
		       " %d %d %d\n",
		       kinds[b->kind], b->from, b->to, b->instructions, b->time, b->time_min,
		       b->time_max, b->flags, b->len, b->gap);
}

static void print_totals(const struct tw_track *track, const struct tw_totals *totals)
{
	printf("totals %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64
	       " %" PRId64 " %" PRId64 " %" PRId64 "\nhanded-over %" PRIu64 " %" PRIu64 "\n",
	       totals->instructions, totals->branches, totals->calls, totals->returns,
	       totals->cycles, totals->stamps, totals->user_time, totals->first, totals->last,
	       totals->handed_over, track->bytes);
}

static bool dump(char **arguments, struct tw_error *err)
{
	static const struct tw_search search = { 0 };
	struct tw_decode_options options = {
		.engine = strcmp(arguments[1], "fast") ? TW_ENGINE_LIBIPT : TW_ENGINE_FAST,
		.jobs = strtoul(arguments[3], NULL, 10),
	};
	enum tw_detail detail = !strcmp(arguments[2], "totals")  ? TW_DETAIL_TOTALS
				: !strcmp(arguments[2], "calls") ? TW_DETAIL_CALLS
								 : TW_DETAIL_BRANCHES;
	tw_cleanup(tw_recording_close) struct tw_recording *recording = NULL;
	tw_cleanup(tw_flow_close) struct tw_flow *flow = NULL;
	if (!tw_recording_open(arguments[0], &search, &recording, err) ||
	    !tw_flow_open(recording, &options, &flow, err))
		return false;
	const struct tw_track_list *tracks = tw_flow_tracks(flow);
	for (size_t i = 0; i < tracks->len; i++) {
		struct tw_time_range all = { &tracks->items[i], 0, TW_TIME_MAX, 0 };
		tw_cleanup(tw_flow_cursor_close) struct tw_flow_cursor cursor =
			tw_flow_cursor_open(flow, &all, 1, detail, err);
		tw_flow_next_track(&cursor);
		for (const struct tw_branch_batch *batch; (batch = tw_flow_next(&cursor));)
			print_branches(batch);
		if (cursor.failed)
			return false;
		print_totals(cursor.track, &cursor.totals);
	}
	return true;
}

int main(int argc, char **argv)
{
	struct tw_error err;
	if (argc != 5)
		return 2;
	if (dump(argv + 1, &err))
		return 0;
	tw_error_print(stderr, &err);
	return 1;
}
