// choice.c: checks what a user chose to see, and finds the parts of the recording that hold it.
#include "base/suggest.h"
#include "decoder/timeline/state.h"

#include "base/cleanup.h"
#include "decoder/timeline/spans_filter.h"

#include <fnmatch.h>
#include <string.h>

// Trace on either side of --from and --until is decoded too, for the callers and the ends of the
// calls that cross them. This much makes a snapshot of the default size exact.
enum { MARGIN_BYTES = 4 << 20 };

static bool is_thread(const struct tw_thread *thread, const char *wanted)
{
	char tid[16];
	snprintf(tid, sizeof(tid), "%d", thread->tid);
	return !wanted || !strcmp(wanted, tid) || !strcmp(wanted, thread->name) ||
	       !fnmatch(wanted, thread->name, 0);
}

static bool holds_call(const struct tw_timeline *timeline, const struct tw_filter *filter,
		       const struct tw_track *track)
{
	if (filter->call == TW_CALL_ID)
		return (filter->call_id - 1) / TW_IDS_PER_BYTE - track->position < track->bytes;
	return filter->call != TW_CALL_TRIGGER || tw_track_has_trigger(timeline, track);
}

bool tw_timeline_ranges(struct tw_timeline *timeline, const struct tw_filter *filter,
			tw_time_ranges *out, struct tw_error *err)
{
	for (size_t i = 0; i < timeline->reader->track_count; i++) {
		const struct tw_track *track = &timeline->reader->tracks[i];
		tw_time start = tw_timeline_snapshot_start(timeline, track->snapshot);
		struct tw_time_range range = {
			.track = track,
			.from = filter->from ? tw_time_sum(start, filter->from) : 0,
			.until = filter->until ? tw_time_sum(start, filter->until) : TW_TIME_MAX,
			.margin = MARGIN_BYTES,
		};
		if ((!filter->snapshot || filter->snapshot == track->snapshot + 1) &&
		    track->start <= range.until && holds_call(timeline, filter, track) &&
		    is_thread(track->thread, filter->thread) && !tw_vec_push(out, range))
			return tw_fail_memory(err);
	}
	return true;
}

static bool check_thread(const struct tw_timeline *timeline, const char *wanted,
			 struct tw_error *err)
{
	struct tw_suggestions near = { .typed = wanted };
	tw_vec_each(thread, &timeline->recording->threads) {
		if (is_thread(thread, wanted))
			return true;
		tw_suggest(&near, thread->name);
	}
	tw_error_set(err, TW_NOT_FOUND, "'tickwise info' lists the threads",
		     "no thread matches '%s'", wanted);
	tw_suggestions_offer(&near, "", err);
	return false;
}

static bool has_symbol(struct tw_image *image, const char *func)
{
	uint32_t count;
	tw_image_symbols(image, &count);
	for (uint32_t i = 0; i < count; i++)
		if (tw_image_symbol_matches(image, i, func))
			return true;
	return false;
}

static bool has_named(const struct tw_timeline *timeline, const char *func)
{
	for (uint32_t i = 0; i < tw_functions_count(timeline->functions); i++)
		if (!tw_functions_get(timeline->functions, i).image &&
		    tw_function_matches(timeline->functions, i, func))
			return true;
	return false;
}

static bool refuse_function(const struct tw_timeline *timeline, const char *func,
			    struct tw_error *err)
{
	struct tw_suggestions near = { .typed = func };
	tw_vec_each(object, &timeline->recording->objects) {
		struct tw_image *image = (*object)->load(*object);
		uint32_t count = 0;
		const struct tw_symbol *symbols = image ? tw_image_symbols(image, &count) : NULL;
		for (uint32_t i = 0; i < count; i++)
			if (symbols[i].kind == TW_SYMBOL_FUNCTION && !symbols[i].unnamed)
				tw_suggest(&near, tw_image_symbol_name(image, i));
	}
	for (uint32_t i = 0; i < tw_functions_count(timeline->functions); i++)
		tw_suggest(&near, tw_function_name(timeline->functions, i));
	tw_error_set(err, TW_NOT_FOUND, "'tickwise report' lists the functions that ran",
		     "no function is named '%s'", func);
	tw_suggestions_offer(&near, "", err);
	return false;
}

typedef TW_VEC(struct tw_image *) image_list;

// Reading all of an image's debug info is slow, so where some images have the function as a
// symbol, only those are searched for its inlined copies.
static bool resolve_function(struct tw_timeline *timeline, struct tw_filter *filter,
			     struct tw_error *err)
{
	const char *func = filter->function;
	struct tw_reader *reader = timeline->reader;
	if (reader->add_zones && !reader->add_zones(reader, err))
		return false;
	tw_cleanup(tw_vec_free) image_list all = { 0 }, defining = { 0 };
	tw_vec_each(object, &timeline->recording->objects) {
		struct tw_image *image = (*object)->load(*object);
		if (image && (!tw_vec_push(&all, image) ||
			      (has_symbol(image, func) && !tw_vec_push(&defining, image))))
			return tw_fail_memory(err);
	}
	bool named = has_named(timeline, func);
	if ((named && !defining.len) || (defining.len && (filter->inlined || !timeline->flow)))
		return true;
	tw_cleanup(tw_vec_free) tw_addresses copies = { 0 };
	tw_vec_each(image, defining.len ? &defining : &all)
		if (!copies.len && !tw_image_find_inlined(*image, func, &copies, err))
			return false;
	if (copies.len && !timeline->flow)
		return tw_fail(err, TW_UNAVAILABLE,
			       "mark it noinline, or record with --source pt or --source step",
			       "'%s' was inlined everywhere, and probes see only real calls", func);
	filter->inlined |= copies.len > 0;
	return defining.len || copies.len || refuse_function(timeline, func, err);
}

struct slowest {
	struct tw_matcher matcher;
	uint64_t id;
	tw_time duration;
	bool whole;
};

static bool find_slowest(void *context, const struct tw_span *spans, size_t len,
			 struct tw_error *err)
{
	(void)err;
	struct slowest *best = context;
	for (const struct tw_span *span = spans; span < spans + len; span++) {
		if (best->matcher.func ? !tw_matcher_covers(&best->matcher, span->function)
				       : !(span->flags & TW_SPAN_TRIGGER))
			continue;
		// A cut call is chosen only for want of a whole one.
		bool whole = !(span->flags & TW_SPAN_CUT);
		tw_time duration = span->end - span->start;
		if (!best->id || whole > best->whole ||
		    (whole == best->whole && duration > best->duration)) {
			best->id = span->id;
			best->duration = duration;
			best->whole = whole;
		}
	}
	return true;
}

static bool resolve_slowest(struct tw_timeline *timeline, struct tw_filter *filter,
			    struct tw_error *err)
{
	struct slowest best = { .matcher = { .functions = timeline->functions,
					     .func = filter->function } };
	struct tw_filter all = *filter;
	all.call = filter->function ? TW_CALL_ANY : TW_CALL_TRIGGER;
	all.function = NULL;
	struct tw_span_sink sink = { .context = &best, .spans = find_slowest };
	bool done = tw_timeline_walk(timeline, &all, TW_ANY_ORDER, &sink, err);
	tw_vec_free(&best.matcher.verdicts);
	if (done && !best.id)
		return tw_fail(err, TW_NOT_FOUND, "'tickwise report' lists the functions that ran",
			       "there is no call of %s to choose the slowest from",
			       filter->function ? filter->function : "the trigger");
	filter->call = TW_CALL_ID;
	filter->call_id = best.id;
	return done;
}

static bool check_trigger(const struct tw_timeline *timeline, struct tw_error *err)
{
	for (size_t i = 0; i < timeline->reader->track_count; i++)
		if (tw_track_has_trigger(timeline, &timeline->reader->tracks[i]))
			return true;
	return tw_fail(err, TW_NOT_FOUND,
		       "choose with --function FUNC --call slowest, or record with --trigger FUNC",
		       "%s holds no trigger call", timeline->recording->path);
}

bool tw_timeline_resolve(struct tw_timeline *timeline, struct tw_filter *filter,
			 struct tw_error *err)
{
	size_t snapshots = timeline->recording->snapshots.len;
	if (filter->snapshot > snapshots)
		return tw_fail(err, TW_NOT_FOUND, "'tickwise snapshots' lists them",
			       "there is no snapshot %u: %s has %zu", filter->snapshot,
			       timeline->recording->path, snapshots);
	if (filter->until && filter->until <= filter->from)
		return tw_fail(err, TW_USAGE, "both count from the snapshot's start",
			       "--until must be later than --from");
	if (filter->inlined && !timeline->flow) {
		tw_note(timeline->notes,
			"probes see only real calls: --inline needs --source pt or step");
		filter->inlined = false;
	}
	bool slowest = filter->call == TW_CALL_SLOWEST;
	bool needs_trigger = filter->call == TW_CALL_TRIGGER || (slowest && !filter->function);
	return (!filter->thread || check_thread(timeline, filter->thread, err)) &&
	       (!needs_trigger || check_trigger(timeline, err)) &&
	       (!filter->function || resolve_function(timeline, filter, err)) &&
	       (!slowest || resolve_slowest(timeline, filter, err));
}
