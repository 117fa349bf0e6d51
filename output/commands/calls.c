/* calls.c: chooses and orders the rows of the call timeline, and writes those for programs. */
#include "output/commands/calls.h"

#include "analysis/profile/ancestry.h"
#include "base/cleanup.h"
#include "output/commands/outline.h"

#include <string.h>

#define FLAG_SETS (1 << TW_SPAN_PUBLIC_FLAGS)

static const struct tw_column fields[] = {
	{ .field = "id" },           { .field = "snapshot" },     { .field = "pid" },
	{ .field = "tid" },          { .field = "thread" },       { .field = "depth" },
	{ .field = "function" },     { .field = "image" },        { .field = "address" },
	{ .field = "start" },        { .field = "end" },          { .field = "duration" },
	{ .field = "duration_min" }, { .field = "duration_max" }, { .field = "unit" },
	{ .field = "instructions" }, { .field = "flags" },
};

struct ranked_call {
	struct tw_span span;
	const struct tw_track *track;
	uint64_t key, arrival;
};

struct listing {
	const struct tw_query *query;
	enum tw_call_order order;
	struct tw_table *table;     // for programs
	struct tw_outline *outline; // for people
	const struct tw_track *track, *written_track;
	struct tw_phrase thread;
	TW_VEC(struct tw_phrase) functions;
	tw_ancestry open;
	uint64_t taken;
	TW_VEC(struct ranked_call) ranked;
	uint64_t least_key; // that can still be among the first `limit`
	char flag_sets[FLAG_SETS][TW_SPAN_FLAGS_TEXT];
};

static void free_listing(struct listing *listing)
{
	tw_table_destroy(&listing->table);
	tw_outline_destroy(&listing->outline);
	tw_vec_free(&listing->functions);
	tw_vec_free(&listing->open);
	tw_vec_free(&listing->ranked);
}

static const char *flag_set(struct listing *listing, uint32_t flags)
{
	flags %= FLAG_SETS;
	char *text = listing->flag_sets[flags];
	if (flags && !*text)
		tw_span_flags_text(flags, "|", text);
	return text;
}

static bool write_call(struct listing *listing, const struct tw_track *track,
		       const struct tw_span *span, uint32_t level, struct tw_error *err)
{
	struct tw_table *table = listing->table;
	if (!table)
		return tw_outline_add(listing->outline, track, span, level, err);
	if (!tw_vec_fill(&listing->functions, (size_t)span->function + 1))
		return tw_fail_memory(err);
	if (track != listing->written_track)
		listing->thread.cells = 0;
	listing->written_track = track;
	tw_table_id(table, span->id);
	if (!tw_table_repeat(table, &listing->thread)) {
		tw_table_id(table, track->snapshot + 1);
		tw_table_id(table, (uint32_t)track->thread->pid);
		tw_table_id(table, (uint32_t)track->thread->tid);
		tw_table_name(table, track->thread->name);
		tw_table_keep(table, &listing->thread);
	}
	tw_table_id(table, span->depth);
	if (!tw_table_repeat(table, &listing->functions.items[span->function])) {
		tw_function_cells(listing->query, table, span->function);
		tw_table_keep(table, &listing->functions.items[span->function]);
	}
	tw_table_time(table, span->start);
	tw_table_time(table, span->end);
	tw_table_time(table, span->end - span->start);
	tw_table_time(table, span->duration_min);
	tw_table_time(table, span->duration_max);
	tw_table_unit(table);
	tw_instructions_cell(listing->query, table, span->instructions);
	tw_table_name(table, flag_set(listing, span->flags));
	return tw_table_end_row(table, err);
}

static int largest_first(const void *a, const void *b)
{
	const struct ranked_call *left = a, *right = b;
	int order = TW_COMPARE(right->key, left->key);
	return order ? order : TW_COMPARE(left->arrival, right->arrival);
}

// With a limit, memory stays bounded: whenever there are twice enough, the worse half goes.
static bool rank_call(struct listing *listing, const struct tw_span *span, struct tw_error *err)
{
	struct ranked_call call = { *span, listing->track, span->instructions, listing->taken };
	if (listing->order != TW_CALLS_BY_INSTRUCTIONS)
		call.key =
			listing->order == TW_CALLS_BY_SELF ? span->self : span->end - span->start;
	if (call.key < listing->least_key)
		return true;
	if (!tw_vec_push(&listing->ranked, call))
		return tw_fail_memory(err);
	uint64_t limit = listing->query->limit;
	if (limit && listing->ranked.len / 2 >= limit) {
		tw_vec_sort(&listing->ranked, largest_first);
		listing->ranked.len = limit;
		listing->least_key = tw_vec_last(&listing->ranked)->key + 1;
	}
	return true;
}

static bool take_spans(void *context, const struct tw_span *spans, size_t len, struct tw_error *err)
{
	struct listing *listing = context;
	const struct tw_query *query = listing->query;
	for (const struct tw_span *span = spans; span < spans + len; span++) {
		tw_ancestry_parent(&listing->open, span);
		uint32_t level = listing->open.len;
		if (!tw_ancestry_push(&listing->open, span, 0, err))
			return false;
		if (level > query->max_depth || span->end - span->start < query->min_duration)
			continue;
		listing->taken++;
		if (listing->order == TW_CALLS_BY_START
			    ? !write_call(listing, listing->track, span, level, err)
			    : !rank_call(listing, span, err))
			return false;
	}
	return true;
}

static bool begin_track(void *context, const struct tw_track *track, struct tw_error *err)
{
	(void)err;
	struct listing *listing = context;
	listing->track = track;
	listing->open.len = 0;
	return true;
}

static bool walk(struct listing *listing, const struct tw_filter *filter, struct tw_error *err)
{
	struct tw_span_sink sink = { listing, .begin = begin_track, .spans = take_spans };
	if (!tw_timeline_walk(listing->query->timeline, filter, TW_BY_ENTRY, &sink, err))
		return false;
	tw_vec_sort(&listing->ranked, largest_first);
	tw_vec_each(call, &listing->ranked)
		if (!write_call(listing, call->track, &call->span, 0, err))
			return false;
	return true;
}

// Whether the user has left it to us what to show, and there may be a trigger call.
static bool opens_on_trigger(const struct tw_query *query)
{
	const struct tw_filter *filter = &query->filter;
	const struct tw_recording *recording = tw_timeline_recording(query->timeline);
	if (filter->function || filter->call != TW_CALL_ANY || filter->from || filter->until)
		return false;
	for (size_t i = 0; i < recording->snapshots.len; i++) {
		enum tw_reason reason = recording->snapshots.items[i].reason;
		if ((!filter->snapshot || filter->snapshot == i + 1) &&
		    (reason == TW_REASON_TRIGGER || reason == TW_REASON_SLOW))
			return true;
	}
	return false;
}

static bool show_text(struct listing *listing, const struct tw_calls_options *options,
		      struct tw_error *err)
{
	const struct tw_query *query = listing->query;
	enum tw_outline_shape shape = options->unfolded ? TW_OUTLINE_UNFOLDED : TW_OUTLINE_FOLDED;
	if (!tw_outline_open(query, options->order == TW_CALLS_BY_START ? shape : TW_OUTLINE_LIST,
			     &listing->outline, err))
		return false;
	struct tw_filter triggers = query->filter;
	triggers.call = TW_CALL_TRIGGER;
	bool ok = options->all || !opens_on_trigger(query) || walk(listing, &triggers, err);
	bool narrowed = listing->taken;
	if (ok && !narrowed)
		ok = walk(listing, &query->filter, err);
	ok = tw_outline_finish_after(listing->outline, ok, err);
	if (ok && narrowed)
		tw_display_line(&query->display, TW_STYLE_DIM,
				"Only trigger calls are shown; --all shows everything.");
	if (ok && !listing->taken)
		tw_display_line(&query->display, TW_STYLE_PLAIN, "No calls.");
	return ok;
}

bool tw_show_calls(const struct tw_query *query, const struct tw_calls_options *options,
		   struct tw_error *err)
{
	tw_cleanup(free_listing) struct listing listing = { query, .order = options->order };
	if (tw_query_is_text(query))
		return show_text(&listing, options, err);
	return tw_query_table(query, fields, TW_COUNT(fields), &listing.table, err) &&
	       tw_table_finish_after(listing.table, walk(&listing, &query->filter, err), err);
}
