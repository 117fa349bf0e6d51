#include "decoder/probe/overhead.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "base/wording.h"
#include "decoder/short_names.h"

enum { MIN_CALLS = 1000, MAX_SUGGESTED = 4 };

#define NOTED_SHARE 0.33    // of a thread's time
#define SUGGESTED_SHARE 0.1 // of the calls

// With the probes' own time. The track's clock has neither that nor the waits for the collector.
static double time_on_cpu(const struct tw_probe_track *track, double own)
{
	tw_time time = track->raw_end - track->raw_start - track->removed;
	return (double)(time - tw_off_cpu_between(&track->kernel, 0, track->raw_end)) + own;
}

// The probes' share of the time, over the tracks where it exceeds NOTED_SHARE. 0 if those tracks
// have too few of the calls to matter.
static double probes_share(const struct tw_probe_tracks *tracks, uint64_t *all_calls)
{
	double cost = 0, elapsed = 0;
	uint64_t calls = 0;
	tw_vec_each(track, &tracks->details) {
		double own = (double)(track->calls + track->thinned_calls) *
			     (track->costs.between[0][1] + track->costs.between[1][0]);
		double length = time_on_cpu(track, own);
		*all_calls += track->calls;
		if (own <= NOTED_SHARE * length)
			continue;
		cost += own;
		elapsed += length;
		calls += track->calls;
	}
	return calls >= MIN_CALLS && calls >= *all_calls / 2 ? cost / elapsed : 0;
}

// The function after `before` in order of falling call count, and then of number. 0 starts and ends
// the order.
static uint32_t next_busiest(const struct tw_probe_tracks *tracks, uint32_t before)
{
	const uint64_t *calls = tracks->calls.items;
	uint32_t best = 0;
	for (uint32_t i = 1; i < tracks->calls.len; i++)
		if ((!before || calls[i] < calls[before] ||
		     (calls[i] == calls[before] && i > before)) &&
		    calls[i] > calls[best])
			best = i;
	return best;
}

void tw_note_overhead(const struct tw_probe_tracks *tracks, FILE *notes)
{
	uint64_t all_calls = 0;
	double share = probes_share(tracks, &all_calls);
	if (share > 0)
		tw_note(notes, "probes took %.0f%% of the time%s", 100 * share,
			TW_CLI_OR_LIBRARY("; see --max-overhead or 'tickwise probes'",
					  ", so short calls' times are less certain"));
}

// Writes the options, and counts the calls that they would remove.
static bool write_exceptions(const struct tw_probe_tracks *tracks, struct tw_catalog *catalog,
			     struct tw_functions *functions, uint64_t all_calls, FILE *stream,
			     uint64_t *excepted, struct tw_error *err)
{
	tw_cleanup(tw_short_names_destroy) struct tw_short_names *names =
		tw_recording_short_names(catalog->recording, functions);
	uint32_t number = 0, function;
	for (int i = 0; i < MAX_SUGGESTED && (number = next_busiest(tracks, number)); i++) {
		if (tracks->calls.items[number] < SUGGESTED_SHARE * all_calls)
			break;
		if (!tw_catalog_function(catalog, functions, number, &function, err))
			return false;
		const char *trigger = catalog->recording->setup.trigger;
		if (trigger && tw_function_matches(functions, function, trigger))
			continue;
		fputs(" --except ", stream);
		tw_text_print_word(stream,
				   tw_short_name(names, tw_function_name(functions, function)));
		*excepted += tracks->calls.items[number];
	}
	return !fflush(stream) || tw_fail_memory(err);
}

bool tw_advise_on_overhead(const struct tw_recording *recording, bool offers_bound, FILE *notes,
			   struct tw_error *err)
{
	tw_cleanup(tw_catalog_free) struct tw_catalog catalog = { 0 };
	tw_cleanup(tw_probe_tracks_free) struct tw_probe_tracks tracks = { 0 };
	if (!tw_catalog_read(recording, &catalog, err) ||
	    !tw_probe_tracks_find(recording, &catalog, &tracks, err))
		return false;
	uint64_t all_calls = 0, excepted = 0;
	double share = probes_share(&tracks, &all_calls);
	if (share == 0)
		return true;
	tw_cleanup(tw_functions_destroy) struct tw_functions *functions = NULL;
	tw_cleanup(tw_free) char *options = NULL;
	size_t len;
	tw_cleanup(tw_close_file) FILE *stream = open_memstream(&options, &len);
	if (!stream)
		return tw_fail_memory(err);
	if (!tw_functions_create(&functions, err) ||
	    !write_exceptions(&tracks, &catalog, functions, all_calls, stream, &excepted, err))
		return false;
	tw_note(notes,
		"probes took %.0f%% of the time. Their cost is subtracted, but that leaves short calls' times less certain",
		100 * share);
	if (excepted)
		tw_note(notes, "to drop %.0f%% of the probed calls, record with%s",
			100.0 * excepted / all_calls, options);
	if (offers_bound)
		tw_note(notes,
			"to let tickwise choose what to drop, record with --max-overhead 10");
	return true;
}
