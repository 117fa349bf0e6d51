#include "decoder/callstack/lookahead.h"

#include "base/cleanup.h"

// Some 4 MiB of call-dense trace.
#define MAX_WAITING_BRANCHES ((32u << 20) / sizeof(struct tw_branch))

static struct tw_gap_matcher *matcher_of(const struct tw_lookahead *ahead)
{
	return ahead->tracker->kernel.gaps.matcher;
}

static void check_memory(struct tw_lookahead *ahead, bool allocated)
{
	if (!allocated)
		ahead->failed = !tw_fail_memory(ahead->err);
}

static void end_survey(struct tw_lookahead *ahead)
{
	if (ahead->state != TW_SURVEY_RUNNING)
		return;
	ahead->failed |= !tw_gap_survey_end(&ahead->survey);
	ahead->state = TW_SURVEY_DONE;
}

static void survey_chunk(struct tw_lookahead *ahead, const struct tw_flow_chunk *chunk)
{
	tw_vec_each(batch, &chunk->batches)
		ahead->failed = ahead->failed || !tw_gap_survey_add(&ahead->survey, batch);
	ahead->surveyed++;
}

// Decodes the track once more, and surveys its first `count` chunks.
static void survey_again(struct tw_lookahead *ahead, size_t count)
{
	if (!count)
		return;
	tw_cleanup(tw_flow_cursor_close) struct tw_flow_cursor again =
		tw_flow_cursor_open(ahead->flow, ahead->range, 1, TW_DETAIL_CALLS, ahead->err);
	tw_cleanup(tw_flow_chunk_free) struct tw_flow_chunk chunk = { 0 };
	tw_flow_next_track(&again);
	while (ahead->surveyed < count && !ahead->failed && tw_flow_next_chunk(&again, &chunk))
		survey_chunk(ahead, &chunk);
	ahead->failed |= again.failed;
}

// Surveys chunks that the cursor has yet to give, until only the last can have unsettled gaps.
static void survey_further(struct tw_lookahead *ahead)
{
	tw_cleanup(tw_flow_cursor_close) struct tw_flow_cursor further =
		tw_flow_cursor_fork(ahead->cursor);
	tw_cleanup(tw_flow_chunk_free) struct tw_flow_chunk chunk = { 0 };
	size_t earlier_gaps;
	do {
		if (!tw_flow_next_chunk(&further, &chunk)) {
			ahead->failed |= further.failed;
			end_survey(ahead);
			return;
		}
		earlier_gaps = matcher_of(ahead)->verdicts.len;
		survey_chunk(ahead, &chunk);
	} while (!ahead->failed && tw_gap_matcher_settled(matcher_of(ahead)) < earlier_gaps);
}

// Shows the survey a chunk that has just been decoded, and returns how many gaps must be settled
// before that may go on. The survey starts only when the first gap comes in sight, so most tracks
// of `step` pay nothing for it.
static size_t survey(struct tw_lookahead *ahead, const struct tw_flow_chunk *chunk)
{
	size_t index = ahead->chunks++;
	if (ahead->state == TW_SURVEY_NOT_NEEDED && chunk->batches.len &&
	    tw_totals_gaps(&ahead->cursor->totals)) {
		tw_gap_survey_begin(&ahead->survey, ahead->range->track, ahead->tracker,
				    ahead->err);
		ahead->state = TW_SURVEY_RUNNING;
		survey_again(ahead, ahead->whole ? SIZE_MAX : index);
		if (ahead->whole)
			end_survey(ahead);
	}
	if (ahead->state != TW_SURVEY_RUNNING || index + 1 < ahead->surveyed)
		return 0;
	if (index == ahead->surveyed)
		survey_chunk(ahead, chunk);
	size_t gaps = matcher_of(ahead)->verdicts.len;
	if (ahead->waiting_branches > MAX_WAITING_BRANCHES)
		survey_further(ahead);
	return gaps;
}

// Keeps a chunk's memory. What was used last is used again first, while it is still cached.
static void recycle(struct tw_lookahead *ahead, struct tw_flow_chunk *chunk)
{
	if (!(chunk->batches.cap | chunk->decoded.cap) || !tw_vec_push(&ahead->spare, *chunk))
		tw_flow_chunk_free(chunk);
	*chunk = (struct tw_flow_chunk){ 0 };
}

// False at the track's end.
static bool decode_chunk(struct tw_lookahead *ahead)
{
	check_memory(ahead, tw_vec_reserve(&ahead->waiting, ahead->waiting.len + 1));
	struct tw_flow_chunk chunk = { 0 };
	if (ahead->spare.len)
		chunk = ahead->spare.items[--ahead->spare.len];
	if (ahead->failed || !tw_flow_next_chunk(ahead->cursor, &chunk)) {
		recycle(ahead, &chunk);
		ahead->failed |= ahead->cursor->failed;
		end_survey(ahead);
		return false;
	}
	ahead->waiting_branches += chunk.decoded.cap;
	size_t gaps = survey(ahead, &chunk);
	ahead->waiting.items[ahead->waiting.len++] = (struct tw_waiting_chunk){ chunk, gaps };
	return true;
}

static bool is_ready(const struct tw_lookahead *ahead)
{
	return ahead->waiting.len &&
	       (ahead->state != TW_SURVEY_RUNNING ||
		ahead->waiting.items[0].gaps <= tw_gap_matcher_settled(matcher_of(ahead)));
}

const struct tw_branch_batch *tw_lookahead_next(struct tw_lookahead *ahead)
{
	while (ahead->next_batch == ahead->current.batches.len) {
		recycle(ahead, &ahead->current);
		ahead->next_batch = 0;
		while (!is_ready(ahead) && decode_chunk(ahead))
			continue;
		if (ahead->failed || !ahead->waiting.len)
			return NULL;
		ahead->current = ahead->waiting.items[0].chunk;
		ahead->waiting_branches -= ahead->current.decoded.cap;
		tw_vec_drop_first(&ahead->waiting, 1);
	}
	return &ahead->current.batches.items[ahead->next_batch++];
}

void tw_lookahead_begin(struct tw_lookahead *ahead, const struct tw_time_range *range, bool whole)
{
	if (!ahead->range || ahead->range->track != range->track)
		ahead->state = TW_SURVEY_NOT_NEEDED;
	ahead->range = range;
	ahead->whole = whole;
	ahead->chunks = ahead->surveyed = 0;
}

void tw_lookahead_free(struct tw_lookahead *ahead)
{
	if (ahead->state == TW_SURVEY_RUNNING)
		tw_gap_survey_free(&ahead->survey);
	tw_flow_chunk_free(&ahead->current);
	tw_vec_each(waiting, &ahead->waiting)
		tw_flow_chunk_free(&waiting->chunk);
	tw_vec_each(chunk, &ahead->spare)
		tw_flow_chunk_free(chunk);
	tw_vec_free(&ahead->waiting);
	tw_vec_free(&ahead->spare);
}
