#include "decoder/probe/feeder.h"

#include "decoder/probe/drops.h"
#include "decoder/probe/fast_path.h"

#define LONGEST_JUMP (5000 * TW_TIME_SCALE) // between the two probes of a tail call

static void advance(struct tw_probe_feeder *feeder, tw_time time)
{
	struct tw_bounded_time when = tw_probe_time(time, feeder->clock.costs->resolution / 2);
	tw_builder_advance(feeder->frames.builder, when, true, 0);
}

// Shows the system calls and the time off the CPU that came before the clock's time.
static void show_intervals(struct tw_probe_feeder *feeder)
{
	for (; feeder->next_interval < feeder->kernel->intervals.len; feeder->next_interval++) {
		const struct tw_interval *interval =
			&feeder->kernel->intervals.items[feeder->next_interval];
		if (interval->start >= feeder->clock.time)
			return;
		if (interval->in_gap)
			continue;
		advance(feeder, interval->start);
		tw_builder_open(feeder->frames.builder, interval->function, 0, 0);
		advance(feeder, interval->end);
		tw_builder_close(feeder->frames.builder, interval->cut ? TW_SPAN_CUT_END : 0);
		feeder->totals.user_time -= interval->end - interval->start;
	}
}

static inline uint32_t function_of(struct tw_probe_feeder *feeder,
				   const struct tw_probe_event *event, const void **image)
{
	uint32_t number = tw_event_function(event);
	const struct tw_catalog_entry *entry =
		&feeder->catalog->entries.items[number < feeder->catalog->entries.len ? number : 0];
	uint32_t function = entry->function;
	if (!function && !tw_catalog_function(feeder->catalog, feeder->functions, number, &function,
					      feeder->frames.builder->err))
		feeder->frames.builder->failed = true;
	*image = entry->image_name;
	return function;
}

static void end_gap(struct tw_probe_feeder *feeder)
{
	feeder->in_gap = false;
	tw_builder_close(feeder->frames.builder, 0);
	if (!feeder->gap_is_spanned)
		tw_builder_cut(feeder->frames.builder);
	const void *image;
	for (size_t i = feeder->gap_is_spanned ? feeder->entered.len : 0; i-- > 0;) {
		const struct tw_probe_event *exit = &feeder->entered.items[i];
		tw_probe_frames_add_found(&feeder->frames, exit, function_of(feeder, exit, &image));
	}
	feeder->entered.len = 0;
}

static void move_to(struct tw_probe_feeder *feeder, tw_time raw, uint32_t site)
{
	if (feeder->placement)
		tw_placement_advance(&feeder->clock, feeder->placement, raw, site, feeder->in_gap);
	else
		tw_probe_clock_advance(&feeder->clock, raw, site);
	show_intervals(feeder);
	feeder->frames.builder->drift = feeder->clock.uncertainty;
	advance(feeder, feeder->clock.time);
	if (feeder->in_gap)
		end_gap(feeder);
}

// How many of the open frames cannot have returned: those from `lasting_sp` up, or else `main`.
static size_t count_certain(const struct tw_probe_feeder *feeder, uint32_t lasting_sp)
{
	const struct tw_probe_frames *frames = &feeder->frames;
	size_t count = 0;
	while (lasting_sp && count < frames->open.len &&
	       tw_sp_above(frames->open.items[count].sp, lasting_sp) >= 0)
		count++;
	if (count || !frames->open.len)
		return count;
	return !strcmp(tw_function_name(feeder->functions, frames->open.items->function), "main");
}

static void begin_gap(struct tw_probe_feeder *feeder, uint32_t lasting_sp)
{
	if (feeder->in_gap)
		return;
	struct tw_probe_frames *frames = &feeder->frames;
	size_t certain = count_certain(feeder, lasting_sp);
	size_t lasting = tw_search_gap(frames, feeder->catalog, feeder->events,
				       lasting_sp ? certain : 0, &feeder->entered);
	if (lasting) {
		tw_probe_frames_open_gap(frames, lasting, TW_MIN(certain, lasting));
	} else {
		tw_probe_frames_cut(frames);
		tw_builder_open(feeder->frames.builder, TW_FUNCTION_GAP + TW_GAP_LOST, 0, 0);
	}
	feeder->totals.gaps[TW_GAP_LOST]++;
	feeder->in_gap = true;
	feeder->gap_is_spanned = lasting;
}

static inline void cut_dropped(struct tw_probe_feeder *feeder, const struct tw_probe_event *next)
{
	if (feeder->catalog->has_drops && !feeder->in_gap)
		tw_cut_dropped_calls(&feeder->frames, feeder->catalog, next);
}

static void feed_runtime_event(struct tw_probe_feeder *feeder, const struct tw_probe_event *event)
{
	const struct tw_tsc_scale *scale = feeder->scale;
	tw_probe_clock_skip(&feeder->clock, scale, event);
	if (event->site == TW_EVENT_LOST)
		begin_gap(feeder, event->sp);
	if (event->site == TW_EVENT_THINNED_BEGIN)
		cut_dropped(feeder, event);
	if (tw_event_bounds_thinned(event))
		move_to(feeder, tw_tsc_to_time(scale, event->tsc), event->site);
	if (event->site == TW_EVENT_THINNED_BEGIN) {
		tw_probe_frames_open_thinned(&feeder->frames);
		feeder->totals.gaps[TW_GAP_LOST]++;
		feeder->in_gap = feeder->gap_is_spanned = true;
	}
}

// Whether the next event of the program is the entry that a tail call jumps to. An indirect jump
// may lead to code with no probes instead, and then the next entry is a later call.
static bool reaches_target(const struct tw_probe_feeder *feeder, const struct tw_probe_event *jump)
{
	const struct tw_tsc_scale *scale = feeder->scale;
	struct tw_events ahead = feeder->events;
	uint64_t since = jump->tsc;
	for (struct tw_probe_event next; tw_events_next(&ahead, &next);) {
		enum tw_event_kind kind = tw_event_kind(&next);
		if (tw_event_from_program(&next))
			return (kind == TW_EVENT_ENTRY || kind == TW_EVENT_LIBRARY_JUMP) &&
			       next.sp == jump->sp &&
			       tw_tsc_to_time(scale, next.tsc) - tw_tsc_to_time(scale, since) <
				       LONGEST_JUMP;
		if (kind != TW_EVENT_PAUSE && kind != TW_EVENT_ENTRY && kind != TW_EVENT_RETURN)
			return false;
		since = next.tsc;
	}
	return false;
}

// Moves the clock on to that entry, so that the caller ends just where its target begins.
static void finish_jump(struct tw_probe_feeder *feeder, struct tw_probe_event *entry)
{
	while (tw_events_next(&feeder->events, entry) && !tw_event_from_program(entry))
		feed_runtime_event(feeder, entry);
	move_to(feeder, tw_tsc_to_time(feeder->scale, entry->tsc), entry->site);
}

static void step(struct tw_probe_feeder *feeder, const struct tw_probe_event *event)
{
	const void *image;
	uint32_t function = function_of(feeder, event, &image);
	tw_probe_frames_step(&feeder->frames, event, function, image);
	feeder->totals.stamps++;
	feeder->totals.calls += !tw_event_closes(event);
}

static void feed_event(struct tw_probe_feeder *feeder, const struct tw_probe_event *event)
{
	if (!tw_event_from_program(event)) {
		feed_runtime_event(feeder, event);
		return;
	}
	cut_dropped(feeder, event);
	move_to(feeder, tw_tsc_to_time(feeder->scale, event->tsc), event->site);
	bool jumps = tw_event_kind(event) == TW_EVENT_TAIL_CALL && reaches_target(feeder, event);
	struct tw_probe_event entry;
	if (jumps)
		finish_jump(feeder, &entry);
	step(feeder, event);
	if (jumps)
		step(feeder, &entry);
}

static void take_ordinary_events(struct tw_probe_feeder *feeder)
{
	if (feeder->in_gap || feeder->catalog->has_drops)
		return;
	tw_probe_fast_path_run(&(struct tw_probe_run){
		&feeder->frames, &feeder->events, &feeder->clock, &feeder->totals, feeder->scale,
		feeder->catalog, feeder->placement->next });
}

bool tw_probe_feed(struct tw_probe_feeder *feeder)
{
	const struct tw_builder *builder = feeder->frames.builder;
	for (struct tw_probe_event event; tw_events_next(&feeder->events, &event);) {
		feed_event(feeder, &event);
		if (builder->accumulator && !builder->failed && tw_event_from_program(&event))
			take_ordinary_events(feeder);
		if (!tw_builder_wants_more(builder))
			return false;
	}
	return true;
}

void tw_probe_feed_end(struct tw_probe_feeder *feeder, uint64_t tsc, tw_time raw_end)
{
	cut_dropped(feeder, &(struct tw_probe_event){ .tsc = tsc });
	move_to(feeder, raw_end, 0);
}

void tw_probe_feeder_free(struct tw_probe_feeder *feeder)
{
	tw_probe_frames_free(&feeder->frames);
	tw_vec_free(&feeder->entered);
}
