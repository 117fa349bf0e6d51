/* merge.c: prints a recording's spans as they are merged for a page that holds only LIMIT.
 *
 * usage: merge RECORDING LIMIT [FUNC]
 * Each line has the id, start, end and flags, and the fields of struct tw_merged. */
#include "analysis/timeline/merging.h"
#include "base/cleanup.h"

#include <inttypes.h>

static bool print_merged(struct tw_timeline *timeline, const struct tw_filter *filter,
			 uint64_t limit, struct tw_merge_plan *plan, struct tw_error *err)
{
	struct tw_pruning all = { UINT32_MAX, 0 };
	if (!tw_merge_plan_make(timeline, filter, all, limit, plan, err))
		return false;
	tw_cleanup(tw_merging_close) struct tw_merging_cursor cursor =
		tw_merging_open(timeline, filter, all, plan, err);
	while (tw_spans_next_track(&cursor.pruned.spans))
		for (const struct tw_span *span; (span = tw_merging_next(&cursor));)
			printf("%" PRIu64 " %" PRId64 " %" PRId64 " %u %" PRIu64 " %" PRId64
			       " %" PRId64 "\n",
			       span->id, span->start, span->end, span->flags, cursor.merged.spans,
			       cursor.merged.busy, cursor.merged.off_cpu);
	return !cursor.pruned.spans.failed;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	struct tw_error err = { 0 };
	struct tw_search search = { .notes = stderr };
	struct tw_decode_options options = { .jobs = 1, .notes = stderr };
	struct tw_filter filter = { .function = argv[3] };
	struct tw_merge_plan plan = { 0 };
	tw_cleanup(tw_recording_close) struct tw_recording *recording = NULL;
	tw_cleanup(tw_timeline_close) struct tw_timeline *timeline = NULL;
	bool ok = tw_recording_open(argv[1], &search, &recording, &err) &&
		  tw_timeline_open(recording, &options, &timeline, &err) &&
		  print_merged(timeline, &filter, strtoull(argv[2], NULL, 10), &plan, &err);
	tw_vec_free(&plan.focuses);
	if (!ok)
		fprintf(stderr, "%s\n", err.cause);
	return !ok;
}
