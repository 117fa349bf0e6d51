#include "decoder/live/reducer.h"

#include "base/cleanup.h"
#include "decoder/live/track.h"
#include "decoder/summary/stored.h"

#include <pthread.h>

struct tw_reducer {
	struct tw_listener listener;
	pthread_mutex_t lock;
	struct tw_live_recording live;
	struct tw_functions *functions;
	struct tw_accumulator accumulator;
	struct tw_live_decoder *decoder; // null until the setup has come
	struct tw_map tracks;            // by tid
	struct tw_error failure;         // of a track
};

static void free_track(struct tw_reducer *reducer, struct tw_live_track *track)
{
	reducer->decoder->free_track(track);
	tw_builder_free(&track->builder);
	tw_thread_accumulator_free(&track->accumulator);
	tw_vec_free(&track->thread.switches);
	tw_vec_free(&track->thread.holds);
	free(track);
}

static bool check_track(const struct tw_reducer *reducer, const struct tw_live_track *track,
			struct tw_error *err)
{
	if (track->builder.failed)
		*err = reducer->failure;
	return !track->builder.failed;
}

// Null on failure.
static struct tw_live_track *track_of(struct tw_reducer *reducer, struct tw_stamp thread,
				      struct tw_error *err)
{
	const uint64_t *known = tw_map_find(&reducer->tracks, (uint32_t)thread.tid);
	if (known)
		return (struct tw_live_track *)*known;
	const struct tw_space *space = tw_live_recording_space(&reducer->live, thread.pid, err);
	if (!space)
		return NULL;
	struct tw_live_track *track = calloc(1, reducer->decoder->track_size);
	if (!track || !tw_map_set(&reducer->tracks, (uint32_t)thread.tid, (uintptr_t)track)) {
		free(track);
		(void)tw_fail_memory(err);
		return NULL;
	}
	track->thread = (struct tw_thread){ thread.pid, thread.tid, "", .space = space };
	track->accumulator.shared = &reducer->accumulator;
	track->builder.err = &reducer->failure;
	track->builder.accumulator = &track->accumulator;
	track->builder.order.sums = &reducer->accumulator.sums.costs;
	return track;
}

static bool end_track(struct tw_reducer *reducer, struct tw_live_track *track, struct tw_error *err)
{
	if (!track->builder.failed)
		reducer->decoder->end(reducer->decoder, track);
	bool ended = check_track(reducer, track, err);
	free_track(reducer, track);
	return ended;
}

static bool end_thread(struct tw_reducer *reducer, int32_t tid, struct tw_error *err)
{
	const uint64_t *known = tw_map_find(&reducer->tracks, (uint32_t)tid);
	struct tw_live_track *track = known ? (struct tw_live_track *)*known : NULL;
	tw_map_remove(&reducer->tracks, (uint32_t)tid);
	return !track || end_track(reducer, track, err);
}

// A thread that has failed has already ended the recording, and the others' sums are still good.
static void end_all_threads(struct tw_reducer *reducer)
{
	struct tw_error ignored;
	tw_map_each(slot, &reducer->tracks)
		end_track(reducer, (struct tw_live_track *)slot->value, &ignored);
	tw_map_free(&reducer->tracks);
}

static bool add_to_track(struct tw_reducer *reducer, const struct tw_live_record *record,
			 struct tw_error *err)
{
	struct tw_stamp stamp = record->stamp;
	struct tw_live_track *track = track_of(reducer, stamp, err);
	if (!track)
		return false;
	if (record->kind == TW_LIVE_SWITCH) {
		struct tw_switch change = {
			stamp.time, stamp.pid,          stamp.tid,
			-1,         record->change.out, record->change.preempted
		};
		reducer->accumulator.sums.knows_off_cpu = true;
		return tw_vec_push(&track->thread.switches, change) || tw_fail_memory(err);
	}
	if (record->kind == TW_LIVE_HOLD) {
		struct tw_hold hold = { stamp.tid, stamp.time, record->hold_end };
		return tw_vec_push(&track->thread.holds, hold) || tw_fail_memory(err);
	}
	reducer->accumulator.sums.bytes += record->len;
	if (!track->builder.failed)
		reducer->decoder->add(reducer->decoder, track, record);
	return check_track(reducer, track, err);
}

static bool open_decoder(struct tw_reducer *reducer, struct tw_error *err)
{
	const struct tw_recording *recording = reducer->live.recording;
	struct tw_live_decoder *decoder = reducer->decoder =
		tw_source_caps(recording->setup.source)->has_branches ? tw_live_branches_open()
								      : tw_live_probes_open();
	if (!decoder)
		return tw_fail_memory(err);
	decoder->live = &reducer->live;
	decoder->functions = reducer->functions;
	decoder->accumulator = &reducer->accumulator;
	reducer->accumulator.sums.unit = recording->unit;
	return tw_functions_add_named(reducer->functions, TW_OTHER_STACKS,
				      &reducer->accumulator.other_stacks, err);
}

static bool add_record(struct tw_reducer *reducer, const struct tw_live_record *record,
		       struct tw_error *err)
{
	if (record->kind < TW_LIVE_TRACE)
		return tw_live_recording_add(&reducer->live, record, err) &&
		       (record->kind != TW_LIVE_SETUP || open_decoder(reducer, err));
	if (!reducer->decoder)
		return tw_fail_memory(err);
	if (record->kind != TW_LIVE_END)
		return add_to_track(reducer, record, err);
	if (record->stamp.tid)
		return end_thread(reducer, record->stamp.tid, err);
	end_all_threads(reducer);
	return true;
}

static bool receive(struct tw_listener *self, const struct tw_live_record *record,
		    struct tw_error *err)
{
	struct tw_reducer *reducer = (struct tw_reducer *)self;
	pthread_mutex_lock(&reducer->lock);
	bool added = add_record(reducer, record, err);
	pthread_mutex_unlock(&reducer->lock);
	return added;
}

static bool read_sums(struct tw_reducer *reducer, struct tw_summary *out)
{
	tw_map_each(slot, &reducer->tracks) {
		struct tw_builder *builder = &((struct tw_live_track *)slot->value)->builder;
		if (!builder->failed && !tw_accumulator_prepare(builder))
			return false;
	}
	if (!tw_accumulator_copy(&reducer->accumulator, out))
		return false;
	tw_map_each(slot, &reducer->tracks) {
		const struct tw_builder *builder = &((struct tw_live_track *)slot->value)->builder;
		if (!builder->failed && !tw_accumulator_add_open(builder, out))
			return false;
	}
	out->began = reducer->live.recording->began;
	tw_summary_drop_unused_edges(out);
	return true;
}

static bool summarize(struct tw_listener *self, const struct tw_run_state *run,
		      struct tw_buffer *out, struct tw_error *err)
{
	struct tw_reducer *reducer = (struct tw_reducer *)self;
	tw_cleanup(tw_summary_free) struct tw_summary summary = { 0 };
	pthread_mutex_lock(&reducer->lock);
	bool done = read_sums(reducer, &summary) || tw_fail_memory(err);
	summary.time = run->time;
	summary.threads = run->threads;
	summary.regions = run->regions;
	summary.ending = run->ending;
	done = done &&
	       tw_summary_encode(&summary, reducer->live.recording, reducer->functions, out, err);
	pthread_mutex_unlock(&reducer->lock);
	return done;
}

bool tw_reducer_create(struct tw_reducer **out, struct tw_error *err)
{
	tw_cleanup(tw_reducer_destroy) struct tw_reducer *reducer = malloc(sizeof(*reducer));
	if (!reducer)
		return tw_fail_memory(err);
	*reducer = (struct tw_reducer){ .listener = { receive, summarize },
					.lock = PTHREAD_MUTEX_INITIALIZER };
	if (!tw_live_recording_open(&reducer->live, err) ||
	    !tw_functions_create(&reducer->functions, err))
		return false;
	*out = tw_take(reducer);
	return true;
}

void tw_reducer_destroy(struct tw_reducer **reducer)
{
	struct tw_reducer *self = tw_take(*reducer);
	if (!self)
		return;
	tw_map_each(slot, &self->tracks)
		free_track(self, (struct tw_live_track *)slot->value);
	tw_map_free(&self->tracks);
	if (self->decoder)
		self->decoder->close(self->decoder);
	tw_accumulator_free(&self->accumulator);
	tw_functions_destroy(&self->functions);
	tw_live_recording_close(&self->live);
	free(self);
}

struct tw_listener *tw_reducer_listener(struct tw_reducer *reducer)
{
	return &reducer->listener;
}

bool tw_reducer_read(struct tw_reducer *reducer, struct tw_summary *out, struct tw_error *err)
{
	pthread_mutex_lock(&reducer->lock);
	bool read = read_sums(reducer, out);
	pthread_mutex_unlock(&reducer->lock);
	return read || tw_fail_memory(err);
}

bool tw_reducer_describe(struct tw_reducer *reducer, tw_live_functions *out, struct tw_error *err)
{
	pthread_mutex_lock(&reducer->lock);
	bool has_room = tw_vec_fill(out, tw_functions_count(reducer->functions));
	for (uint32_t function = 0; has_room && function < out->len; function++) {
		out->items[function].name = tw_function_name(reducer->functions, function);
		out->items[function].image = tw_function_image_name(reducer->functions, function);
	}
	if (has_room && reducer->decoder && reducer->decoder->mark_undercounted)
		reducer->decoder->mark_undercounted(reducer->decoder, out);
	pthread_mutex_unlock(&reducer->lock);
	return has_room || tw_fail_memory(err);
}

uint64_t tw_reducer_calls_over(struct tw_reducer *reducer, uint32_t function, tw_time duration)
{
	pthread_mutex_lock(&reducer->lock);
	const struct tw_accumulator *accumulator = &reducer->accumulator;
	const struct tw_call_counter *counter =
		function < accumulator->counters.len ? accumulator->counters.items[function] : NULL;
	uint64_t calls =
		counter ? tw_call_counter_over(counter, duration, accumulator->sums.unit) : 0;
	pthread_mutex_unlock(&reducer->lock);
	return calls;
}
