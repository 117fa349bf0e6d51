/* divergence.c: compares the branches of a slow call with those of a typical one. */
#include "analysis/explain/divergence.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "decoder/timeline/branches.h"

#include <string.h>

// Paths are compared for this many branches.
#define MOST_STEPS (1 << 21)

struct step {
	uint64_t from, to; // keys of places
	uint32_t next;     // in the same function: its index + 1
};

// The steps of one function, as indexes + 1.
struct lane {
	uint32_t next, last; // `next` is the one to compare; 0 when they have parted or run out
};

struct comparison {
	struct tw_trails *trails;
	bool slow; // else the typical call is being walked, which comes first
	TW_VEC(struct step) steps;
	size_t compared;
	bool overflowed;
	tw_time before;
	struct tw_map sites;   // the key of a place, to its site + 1
	struct tw_map lane_of; // the name of a function, to its lane + 1
	TW_VEC(struct lane) lanes;
	struct tw_symbolizer *places;
};

static void free_comparison(struct comparison *comparison)
{
	tw_vec_free(&comparison->steps);
	tw_map_free(&comparison->sites);
	tw_map_free(&comparison->lane_of);
	tw_vec_free(&comparison->lanes);
	free(comparison->places);
}

// The same for one instruction in any process, wherever its image was loaded.
static uint64_t key_of(const struct tw_addr_location *place)
{
	return place->function ? (uintptr_t)place->function * 0x9e3779b97f4a7c15ULL + place->offset
			       : place->address;
}

static bool count_branch(struct comparison *comparison, const struct tw_branch *branch,
			 const struct tw_addr_location *from)
{
	uint64_t *index = tw_map_insert(&comparison->sites, key_of(from));
	if (index && !*index &&
	    tw_vec_push(&comparison->trails->sites, (struct tw_trail_site){ .place = *from }))
		*index = comparison->trails->sites.len;
	if (!index || !*index)
		return false;
	struct tw_trail_site *site = &comparison->trails->sites.items[*index - 1];
	bool jumps = branch->kind == TW_BRANCH_TAKEN || branch->kind == TW_BRANCH_JUMP;
	*(comparison->slow ? &site->loops : &site->typical_loops) +=
		jumps && branch->to <= branch->from;
	tw_time_add(comparison->slow ? &site->wait : &site->typical_wait,
		    branch->time - comparison->before);
	return true;
}

static bool keep_step(struct comparison *comparison, struct step step,
		      const struct tw_addr_location *from)
{
	comparison->overflowed |= comparison->steps.len == MOST_STEPS;
	if (comparison->overflowed)
		return true;
	uint64_t *index = tw_map_insert(&comparison->lane_of, (uintptr_t)from->function);
	if (index && !*index)
		*index = comparison->lanes.len + 1;
	if (!index || !tw_vec_fill(&comparison->lanes, *index) ||
	    !tw_vec_push(&comparison->steps, step))
		return false;
	struct lane *lane = &comparison->lanes.items[*index - 1];
	*(lane->last ? &comparison->steps.items[lane->last - 1].next : &lane->next) =
		comparison->steps.len;
	lane->last = comparison->steps.len;
	return true;
}

static bool differ(struct step a, struct step b)
{
	return a.from != b.from || a.to != b.to;
}

static bool compare_step(struct comparison *comparison, struct step step,
			 const struct tw_addr_location *from)
{
	struct tw_trails *trails = comparison->trails;
	if (!trails->parted && comparison->compared++ < comparison->steps.len &&
	    differ(step, comparison->steps.items[comparison->compared - 1])) {
		trails->parted = true;
		trails->parting = *from;
	}
	const uint64_t *index = tw_map_find(&comparison->lane_of, (uintptr_t)from->function);
	struct lane *lane = index ? &comparison->lanes.items[*index - 1] : NULL;
	if (!lane || !lane->next)
		return true;
	struct step typical = comparison->steps.items[lane->next - 1];
	lane->next = differ(step, typical) ? 0 : typical.next;
	return !differ(step, typical) || tw_vec_push(&trails->turns, *from);
}

static bool follow_path(struct comparison *comparison, const struct tw_branch *branch,
			const struct tw_addr_location *from, const struct tw_addr_location *to)
{
	// Where a return leads was settled before, and the last one leads out of the call.
	struct step step = { key_of(from),
			     .to = branch->kind == TW_BRANCH_RETURN ? 0 : key_of(to) };
	return comparison->slow ? compare_step(comparison, step, from)
				: keep_step(comparison, step, from);
}

static bool add_branches(void *context, const struct tw_branch_batch *batch, struct tw_error *err)
{
	struct comparison *comparison = context;
	for (size_t i = 0; i < batch->len; i++) {
		const struct tw_branch *branch = &batch->items[i];
		// Interrupts come when they like, so they are no part of the path.
		if (branch->kind <= TW_BRANCH_SYSCALL) {
			struct tw_addr_location from =
				tw_symbolize(comparison->places, batch->view, branch->from);
			struct tw_addr_location to =
				tw_symbolize(comparison->places, batch->view, branch->to);
			if (!count_branch(comparison, branch, &from) ||
			    !follow_path(comparison, branch, &from, &to))
				return tw_fail_memory(err);
		}
		comparison->before = branch->time;
	}
	return true;
}

static bool walk_call(struct tw_timeline *timeline, const struct tw_call *call,
		      struct comparison *comparison, struct tw_error *err)
{
	struct tw_filter filter = tw_call_window(timeline, call, comparison->places->inlined);
	struct tw_flow_sink sink = { comparison, .branches = add_branches };
	comparison->before = call->span.start;
	return tw_branch_walk(timeline, &filter, &sink, err);
}

bool tw_trails_compare(struct tw_timeline *timeline, const struct tw_call *slow,
		       const struct tw_call *typical, bool inlined, struct tw_trails *out,
		       struct tw_error *err)
{
	if (!tw_source_caps(tw_timeline_recording(timeline)->setup.source)->has_branches)
		return true;
	tw_cleanup(free_comparison) struct comparison comparison = {
		out, .places = calloc(1, sizeof(struct tw_symbolizer))
	};
	if (!comparison.places)
		return tw_fail_memory(err);
	comparison.places->lines = true;
	comparison.places->inlined = inlined;
	if (typical->track && !walk_call(timeline, typical, &comparison, err))
		return false;
	// Without its start, nothing tells how the slow call's path lines up with the other.
	if (slow->span.flags & TW_SPAN_CUT_START) {
		comparison.steps.len = 0;
		tw_map_free(&comparison.lane_of);
	}
	comparison.slow = true;
	if (!walk_call(timeline, slow, &comparison, err))
		return false;
	out->same = !out->parted && !comparison.overflowed && comparison.steps.len &&
		    comparison.compared == comparison.steps.len;
	return true;
}

void tw_trails_free(struct tw_trails *trails)
{
	tw_vec_free(&trails->sites);
	tw_vec_free(&trails->turns);
}

static const struct tw_trail_site *most_extra(const struct tw_trails *trails, const char *function,
					      bool loops)
{
	const struct tw_trail_site *best = NULL;
	int64_t most = 0;
	tw_vec_each(site, &trails->sites) {
		int64_t extra = loops ? (int64_t)(site->loops - site->typical_loops)
				      : site->wait - site->typical_wait;
		if (extra > most && site->place.function &&
		    !strcmp(site->place.function, function)) {
			most = extra;
			best = site;
		}
	}
	return best;
}

const struct tw_trail_site *tw_trails_loop(const struct tw_trails *trails, const char *function)
{
	return most_extra(trails, function, true);
}

const struct tw_trail_site *tw_trails_stall(const struct tw_trails *trails, const char *function)
{
	return most_extra(trails, function, false);
}

const struct tw_addr_location *tw_trails_turn(const struct tw_trails *trails, const char *function)
{
	tw_vec_each(turn, &trails->turns)
		if (turn->function && !strcmp(turn->function, function))
			return turn;
	return NULL;
}
