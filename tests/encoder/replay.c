#include "tests/encoder/replay.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "recording/writer/samples.h"
#include "recording/writer/writer.h"

#include <inttypes.h>
#include <linux/perf_event.h>

enum { COPY_TID_STEP = 10000 };

struct replay {
	const struct tw_recording *source;
	struct tw_replay_options *options;
	struct tw_writer *writer;
	struct tw_map written; // a set of the mappings and threads that have sideband records
	struct tw_sim sim;
	tw_truth truth;
	struct tw_stamp stamp;
	uint64_t seeds;
	double began_ns, ended_ns; // when the last track that was played ran
};

static void free_replay(struct replay *replay)
{
	tw_writer_destroy(&replay->writer);
	tw_map_free(&replay->written);
	tw_sim_free(&replay->sim);
	tw_vec_free(&replay->truth);
}

static bool is_new(struct replay *replay, const void *what, const void *where, int32_t whose)
{
	const uintptr_t key[] = { (uintptr_t)what, (uintptr_t)where, (uintptr_t)whose };
	uint64_t *seen = tw_map_insert(&replay->written, tw_hash_bytes(key, sizeof(key)));
	return seen && !(*seen)++;
}

static struct tw_stamp now(const struct replay *replay)
{
	return (struct tw_stamp){ replay->stamp.pid, replay->stamp.tid,
				  tw_sim_perf_time(&replay->sim) };
}

// Writes the mappings that the steps from `step` on use, as far as they share its view.
static void write_mappings(struct replay *replay, const struct tw_script_track *track,
			   const struct tw_script_step *step)
{
	const struct tw_view *view = step->view;
	const struct tw_mapping *last = NULL;
	bool first = step == track->steps.items;
	// Other threads of the process may have started earlier.
	struct tw_stamp stamp = now(replay);
	if (first && !tw_view_exec_count(view))
		stamp.time = 0;
	if (!first && tw_view_exec_count(view) != tw_view_exec_count(step[-1].view))
		tw_writer_comm(replay->writer, stamp, track->track.thread->name, true);
	for (; step <= tw_vec_last(&track->steps) && step->view == view; step++) {
		const struct tw_mapping *mapping = tw_view_find(view, step->branch.to);
		if (mapping && mapping != last && is_new(replay, mapping, view, stamp.pid))
			tw_writer_mmap(replay->writer, stamp,
				       &(struct tw_mmap){ mapping->start,
							  mapping->end - mapping->start,
							  mapping->offset, mapping->object->name,
							  mapping->object->build_id });
		last = mapping;
	}
}

static void sleep_off_cpu(struct replay *replay, double ns)
{
	struct tw_sim *sim = &replay->sim;
	uint64_t ip = tw_sim_preempt(sim);
	tw_sim_kernel(sim, sim->options.kernel_ns);
	tw_writer_switch(replay->writer, now(replay), true, false);
	tw_sim_sleep(sim, ns);
	tw_writer_switch(replay->writer, now(replay), false, false);
	tw_sim_resume(sim, ip);
}

static void stay_in_kernel(struct tw_sim *sim, double ns)
{
	uint64_t ip = tw_sim_preempt(sim);
	tw_sim_kernel(sim, ns);
	tw_sim_resume(sim, ip);
}

static const struct tw_sampling only_faults = {
	.events = { { "page-faults:u", PERF_COUNT_SW_PAGE_FAULTS, 1, PERF_TYPE_SOFTWARE } },
	.count = 1,
};

static bool has_faults(const struct tw_replay_options *options)
{
	tw_vec_each(injection, &options->injections)
		if (injection->kind == TW_INJECT_FAULT)
			return true;
	return false;
}

// Its handler begins a little after the kernel is entered, and its address is its own IP.
static void take_fault(struct replay *replay, double ns)
{
	struct tw_sim *sim = &replay->sim;
	uint64_t ip = tw_sim_preempt(sim);
	tw_sim_kernel(sim, sim->options.kernel_ns);
	struct tw_stamp stamp = now(replay);
	tw_cleanup(tw_buffer_free) struct tw_buffer record = { 0 };
	tw_encode_sample(&record, stamp.pid, stamp.tid, &only_faults,
			 &(struct tw_sample){ stamp.time, ip, ip, (uint32_t)ns, TW_PAGE_FAULTS });
	tw_writer_samples(replay->writer, record.data, record.len);
	tw_sim_kernel(sim, ns);
	tw_sim_resume(sim, ip);
}

static void apply_injections(struct replay *replay, const struct tw_script_step *step)
{
	tw_vec_each(injection, &replay->options->injections) {
		if (!tw_injection_fires(injection, step - 1, step))
			continue;
		if (injection->kind == TW_INJECT_STALL)
			tw_sim_stall(&replay->sim, injection->amount);
		else if (injection->kind == TW_INJECT_SLEEP)
			sleep_off_cpu(replay, injection->amount);
		else if (injection->kind == TW_INJECT_KERNEL)
			stay_in_kernel(&replay->sim, injection->amount);
		else if (injection->kind == TW_INJECT_FAULT)
			take_fault(replay, injection->amount);
		else
			tw_sim_overflow(&replay->sim, (uint64_t)injection->amount);
	}
}

static void play_once(struct replay *replay, const struct tw_script_track *track,
		      bool with_sideband)
{
	tw_vec_each(step, &track->steps) {
		bool first = step == track->steps.items;
		if (with_sideband && (first || step->view != step[-1].view))
			write_mappings(replay, track, step);
		if (!first)
			apply_injections(replay, step);
		tw_sim_play(&replay->sim, &step->branch);
		*(first ? &replay->began_ns : &replay->ended_ns) = tw_sim_ns(&replay->sim);
	}
	struct tw_kernel_batch all = { 0, UINT64_MAX, 0, sizeof(all),
				       sizeof(struct tw_kernel_event) };
	if (has_faults(replay->options))
		tw_writer_blob(replay->writer, now(replay), TW_BLOB_KERNEL_EVENTS, &all,
			       sizeof(all));
}

static void write_truth(const struct replay *replay, uint32_t snapshot)
{
	static const char *const kinds[] = { "call",    "return",    "jump",   "taken", "not-taken",
					     "syscall", "interrupt", "resume", "gap" };
	tw_vec_each(branch, &replay->truth)
		if (branch->kind < TW_COUNT(kinds))
			fprintf(replay->options->truth,
				"%" PRIu32 ",%" PRId32 ",%s,%#" PRIx64 ",%#" PRIx64 ",%" PRIu64
				".%03d\n",
				snapshot + 1, replay->stamp.tid, kinds[branch->kind], branch->from,
				branch->to, replay->sim.origin + branch->time / TW_TIME_SCALE,
				(int)(branch->time % TW_TIME_SCALE));
}

static bool play_track(struct replay *replay, const struct tw_script_track *track, double start_ns,
		       struct tw_error *err)
{
	const struct tw_replay_options *options = replay->options;
	const struct tw_thread *thread = track->track.thread;
	struct tw_sim *sim = &replay->sim;
	struct tw_sim_options sim_options = options->sim;
	sim_options.seed = sim_options.seed << 20 | replay->seeds++;
	tw_sim_free(sim);
	tw_sim_start(sim, &sim_options, start_ns);
	replay->truth.len = 0;
	sim->truth = options->truth ? &replay->truth : NULL;
	if (is_new(replay, NULL, NULL, replay->stamp.tid))
		tw_writer_comm(replay->writer, replay->stamp, thread->name, false);

	for (uint64_t n = 0;
	     track->steps.len && (n < options->repeat || sim->bytes.len < options->size); n++)
		play_once(replay, track, n == 0);
	tw_sim_finish(sim);
	if (sim->bytes.failed)
		return tw_fail_memory(err);
	write_truth(replay, track->track.snapshot);
	size_t len = options->ring ? TW_MIN(options->ring, sim->bytes.len) : sim->bytes.len;
	return tw_writer_trace(replay->writer, now(replay), tw_sim_tsc(sim),
			       sim->bytes.data + sim->bytes.len - len, len, false, err);
}

// Plays the tracks from `*next` on that belong to a snapshot, and moves the clock past them.
static bool play_snapshot(struct replay *replay, const tw_script *script, uint32_t index,
			  size_t *next, double *clock_ns, struct tw_error *err)
{
	struct tw_snapshot snapshot = replay->source->snapshots.items[index];
	double start_ns = *clock_ns;
	uint64_t last_time = 0, fired = 0;
	for (; *next < script->len && script->items[*next].track.snapshot == index; ++*next) {
		const struct tw_script_track *track = &script->items[*next];
		const struct tw_thread *thread = track->track.thread;
		for (uint64_t copy = 0; copy < replay->options->copies; copy++) {
			replay->stamp = (struct tw_stamp){ thread->pid,
							   thread->tid + copy * COPY_TID_STEP, 0 };
			if (!play_track(replay, track, start_ns, err))
				return false;
			*clock_ns = TW_MAX(*clock_ns, tw_sim_ns(&replay->sim));
			last_time = TW_MAX(last_time, now(replay).time);
			fired = replay->stamp.tid == snapshot.tid ? now(replay).time : fired;
		}
	}
	snapshot.time = fired ? fired : last_time;
	snapshot.duration =
		replay->options->time_regions ? llround(replay->ended_ns - replay->began_ns) : 0;
	*clock_ns += replay->options->apart_ns;
	return tw_writer_end_snapshot(replay->writer, &snapshot, err);
}

bool tw_replay(const struct tw_recording *source, const tw_script *script,
	       struct tw_replay_options *options, const char *path, struct tw_error *err)
{
	tw_cleanup(free_replay) struct replay replay = { .source = source, .options = options };
	struct tw_setup setup = options->sim.setup;
	setup.command = source->setup.command;
	setup.trigger = source->setup.trigger;
	setup.buffer_bytes = options->ring;
	if (has_faults(options))
		setup.sampling = only_faults;
	if (!tw_writer_create_atomic(path, &setup, stderr, &replay.writer, err))
		return false;
	if (options->truth)
		fputs("snapshot,tid,kind,from,to,time\n", options->truth);
	double clock_ns = 0;
	size_t next = 0;
	for (uint32_t i = 0; i < source->snapshots.len; i++)
		if (!play_snapshot(&replay, script, i, &next, &clock_ns, err))
			return false;
	tw_vec_each(injection, &options->injections)
		if (!injection->hits || injection->hits < injection->nth)
			return tw_fail(err, TW_NOT_FOUND, "",
				       "an injection's place was reached only %" PRIu64 " times",
				       injection->hits);
	return tw_writer_finish(replay.writer, err);
}
