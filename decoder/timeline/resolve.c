#include "decoder/timeline/resolve.h"

#include "base/cleanup.h"
#include "base/suggest.h"
#include "base/wording.h"
#include "decoder/timeline/calls.h"

#include <string.h>

static bool check_thread(const struct tw_timeline *timeline, const char *wanted,
			 struct tw_error *err)
{
	struct tw_suggestions near = { .typed = wanted };
	tw_vec_each(thread, &tw_timeline_recording(timeline)->threads) {
		if (tw_thread_matches(thread, wanted))
			return true;
		tw_suggest(&near, thread->name);
	}
	tw_error_set(err, TW_NOT_FOUND,
		     TW_CLI_OR_LIBRARY("'tickwise info' lists the threads",
				       "the table of threads lists them"),
		     "no thread matches '%s'", wanted);
	tw_suggestions_offer(&near, "", err);
	return false;
}

static bool has_branches(struct tw_timeline *timeline)
{
	struct tw_flow *flow;
	struct tw_error ignored;
	return tw_timeline_flow(timeline, &flow, &ignored);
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

static bool has_named(struct tw_functions *functions, const char *func)
{
	for (uint32_t i = 0; i < tw_functions_count(functions); i++)
		if (!tw_functions_get(functions, i).image &&
		    tw_function_matches(functions, i, func))
			return true;
	return false;
}

static bool refuse_function(struct tw_timeline *timeline, const char *func, struct tw_error *err)
{
	const struct tw_recording *recording = tw_timeline_recording(timeline);
	const char *trigger = recording->setup.trigger;
	// The images, and so the names, are written with the first snapshot that needs them.
	if (recording->cut_off && !recording->summary.len &&
	    (!recording->snapshots.len || (trigger && !strcmp(trigger, func))))
		return tw_fail(
			err, TW_NOT_FOUND,
			TW_CLI_OR_LIBRARY(
				"if it is still being recorded, read it after a snapshot is written, which under --slowest is at the end",
				"if it is still being recorded, read it after a snapshot is written"),
			"%s holds no call of %s yet", recording->path, func);
	struct tw_suggestions near = { .typed = func };
	tw_vec_each(object, &recording->objects) {
		struct tw_image *image = (*object)->load(*object);
		uint32_t count = 0;
		const struct tw_symbol *symbols = image ? tw_image_symbols(image, &count) : NULL;
		for (uint32_t i = 0; i < count; i++)
			if (symbols[i].kind == TW_SYMBOL_FUNCTION && !symbols[i].unnamed)
				tw_suggest(&near, tw_image_symbol_name(image, i));
	}
	for (uint32_t i = 0; i < tw_functions_count(tw_timeline_functions(timeline)); i++)
		tw_suggest(&near, tw_function_name(tw_timeline_functions(timeline), i));
	tw_error_set(err, TW_NOT_FOUND, TW_SEE_REPORT, "no function is named '%s'", func);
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
	struct tw_reader *reader = tw_timeline_reader(timeline);
	if (!reader->add_names(reader, err))
		return false;
	tw_cleanup(tw_vec_free) image_list all = { 0 }, defining = { 0 };
	tw_vec_each(object, &tw_timeline_recording(timeline)->objects) {
		struct tw_image *image = (*object)->load(*object);
		if (image && (!tw_vec_push(&all, image) ||
			      (has_symbol(image, func) && !tw_vec_push(&defining, image))))
			return tw_fail_memory(err);
	}
	bool named = has_named(tw_timeline_functions(timeline), func);
	if ((named && !defining.len) ||
	    (defining.len && (filter->inlined || !has_branches(timeline))))
		return true;
	tw_cleanup(tw_vec_free) tw_addresses copies = { 0 };
	tw_vec_each(image, defining.len ? &defining : &all)
		if (!copies.len && !tw_image_find_inlined(*image, func, &copies, err))
			return false;
	if (copies.len && !has_branches(timeline))
		return tw_fail(
			err, TW_UNAVAILABLE,
			TW_CLI_OR_LIBRARY(
				"mark it noinline, or record with --source pt or --source step",
				"mark it noinline, or record with the source pt or step"),
			"'%s' was inlined everywhere, and probes see only real calls", func);
	filter->inlined |= copies.len > 0;
	return defining.len || copies.len || refuse_function(timeline, func, err);
}

static bool resolve_slowest(struct tw_timeline *timeline, struct tw_filter *filter,
			    struct tw_error *err)
{
	struct tw_call slowest;
	filter->call = filter->function ? TW_CALL_ANY : TW_CALL_TRIGGER;
	if (!tw_slowest_call(timeline, filter, &slowest, err))
		return false;
	filter->call = TW_CALL_ID;
	filter->call_id = slowest.span.id;
	return slowest.track || tw_fail(err, TW_NOT_FOUND, TW_SEE_REPORT,
					"there is no call of %s to choose the slowest from",
					filter->function ? filter->function : "the trigger");
}

static bool check_trigger(const struct tw_timeline *timeline, struct tw_error *err)
{
	size_t count;
	const struct tw_track *tracks = tw_timeline_tracks(timeline, &count);
	for (size_t i = 0; i < count; i++)
		if (tw_track_has_trigger(timeline, &tracks[i]))
			return true;
	return tw_fail(
		err, TW_NOT_FOUND,
		TW_CLI_OR_LIBRARY(
			"choose with --function FUNC --call slowest, or record with --trigger FUNC",
			"choose the slowest call of a `function`"),
		"%s holds no trigger call", tw_timeline_recording(timeline)->path);
}

// Time that counts instructions has none off the CPU.
static bool check_on_cpu(const struct tw_timeline *timeline, struct tw_error *err)
{
	size_t count, unknown = 0;
	const struct tw_track *tracks = tw_timeline_tracks(timeline, &count);
	for (size_t i = 0; i < count && tw_timeline_unit(timeline) == TW_UNIT_NS; i++)
		unknown += !tw_timeline_events(timeline, &tracks[i])->knows_off_cpu;
	if (unknown && unknown == count)
		return tw_fail(
			err, TW_UNAVAILABLE,
			TW_CLI_OR_LIBRARY(
				"'tickwise doctor' tells why the kernel withholds them; perf needs --switch-events",
				""),
			"%s needs context switches, and %s has none",
			TW_CLI_OR_LIBRARY("--on-cpu", "time on the CPU"),
			tw_timeline_recording(timeline)->path);
	if (unknown)
		tw_note(tw_timeline_notes(timeline),
			"some threads lack context switches, so their time off the CPU is not left out");
	return true;
}

bool tw_timeline_resolve(struct tw_timeline *timeline, struct tw_filter *filter,
			 struct tw_error *err)
{
	size_t snapshots = tw_timeline_recording(timeline)->snapshots.len;
	if (filter->snapshot > snapshots)
		return tw_fail(err, TW_NOT_FOUND,
			       TW_CLI_OR_LIBRARY("'tickwise snapshots' lists them",
						 "the table of snapshots lists them"),
			       "there is no snapshot %u: %s has %zu", filter->snapshot,
			       tw_timeline_recording(timeline)->path, snapshots);
	if (filter->until && filter->until <= filter->from)
		return tw_fail(err, TW_USAGE, "both count from the snapshot's start",
			       TW_CLI_OR_LIBRARY("--until must be later than --from",
						 "`until` must be later than `from`"));
	if (filter->inlined && !has_branches(timeline)) {
		tw_note(tw_timeline_notes(timeline),
			TW_CLI_OR_LIBRARY(
				"probes see only real calls: --inline needs --source pt or step",
				"probes see only real calls: `inlined` needs the source pt or step"));
		filter->inlined = false;
	}
	if (filter->summary && !tw_timeline_read_summary(timeline, err))
		return false;
	bool slowest = filter->call == TW_CALL_SLOWEST;
	bool needs_trigger = filter->call == TW_CALL_TRIGGER || (slowest && !filter->function);
	return (!filter->thread || check_thread(timeline, filter->thread, err)) &&
	       (!filter->on_cpu || check_on_cpu(timeline, err)) &&
	       (!needs_trigger || check_trigger(timeline, err)) &&
	       (!filter->function || resolve_function(timeline, filter, err)) &&
	       (!slowest || resolve_slowest(timeline, filter, err));
}
