/* divergence.c: stores the typical call's branches, then checks the slow call's against them.
 *
 * The two are compared in order for as long as both are unbroken. After a gap, or without its
 * start, the slow call can be seen to turn off only where it goes a way that the other never did.
 */
#include "analysis/explain/divergence.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "decoder/timeline/branches.h"

#include <string.h>

// Only this many branches of a call are compared.
#define MAX_EDGES (1 << 21)

struct path_edge {
	uint64_t from, to; // see key_of
	uint32_t next;     // the index + 1 of the next edge from the same function
};

// A linked list of the edges from one function, as indexes + 1.
struct edge_list {
	uint32_t next, last; // `next` is the one to compare; 0 once they have diverged or run out
};

struct branch_comparison {
	struct tw_divergence *divergence;
	bool slow; // else the typical call is being read, which comes first
	TW_VEC(struct path_edge) edges;
	size_t compared;
	bool truncated;
	bool broken;           // the call that is being read has had a gap, or has no start
	struct tw_map taken;   // keys: the hash of each edge, and of its branch alone
	struct tw_map sites;   // the key of a place, to its site + 1
	struct tw_map list_of; // the name of a function, to its list + 1
	TW_VEC(struct edge_list) lists;
	struct tw_symbolizer *symbolizer;
};

static void free_comparison(struct branch_comparison *comparison)
{
	tw_vec_free(&comparison->edges);
	tw_map_free(&comparison->taken);
	tw_map_free(&comparison->sites);
	tw_map_free(&comparison->list_of);
	tw_vec_free(&comparison->lists);
	free(comparison->symbolizer);
}

// The same for one instruction in any process, wherever its image was loaded.
static uint64_t key_of(const struct tw_addr_location *place)
{
	return place->function ? (uintptr_t)place->function * 0x9e3779b97f4a7c15ULL + place->offset
			       : place->address;
}

static bool count_branch(struct branch_comparison *comparison, const struct tw_branch *branch,
			 const struct tw_addr_location *from, tw_time elapsed)
{
	uint64_t *index = tw_map_insert(&comparison->sites, key_of(from));
	if (index && !*index &&
	    tw_vec_push(&comparison->divergence->sites, (struct tw_branch_site){ .place = *from }))
		*index = comparison->divergence->sites.len;
	if (!index || !*index)
		return false;
	struct tw_branch_site *site = &comparison->divergence->sites.items[*index - 1];
	bool jumps = branch->kind == TW_BRANCH_TAKEN || branch->kind == TW_BRANCH_JUMP;
	*(comparison->slow ? &site->loops : &site->typical_loops) +=
		jumps && branch->to <= branch->from;
	tw_time_add(comparison->slow ? &site->time : &site->typical_time, elapsed);
	return true;
}

static uint64_t hash_of(struct path_edge edge)
{
	const uint64_t ends[] = { edge.from, edge.to };
	return tw_hash_bytes(ends, sizeof(ends));
}

static bool store_edge(struct branch_comparison *comparison, struct path_edge edge,
		       const struct tw_addr_location *from)
{
	comparison->truncated |= comparison->broken || comparison->edges.len == MAX_EDGES;
	if (comparison->truncated)
		return true;
	uint64_t *index = tw_map_insert(&comparison->list_of, (uintptr_t)from->function);
	if (index && !*index)
		*index = comparison->lists.len + 1;
	if (!index || !tw_vec_fill(&comparison->lists, *index) ||
	    !tw_vec_push(&comparison->edges, edge))
		return false;
	struct edge_list *list = &comparison->lists.items[*index - 1];
	*(list->last ? &comparison->edges.items[list->last - 1].next : &list->next) =
		comparison->edges.len;
	list->last = comparison->edges.len;
	return true;
}

static bool differ(struct path_edge a, struct path_edge b)
{
	return a.from != b.from || a.to != b.to;
}

static bool index_edges(struct branch_comparison *comparison)
{
	tw_vec_each(edge, &comparison->edges)
		if (!tw_map_insert(&comparison->taken, hash_of(*edge)) ||
		    !tw_map_insert(&comparison->taken, edge->from))
			return false;
	return true;
}

static bool compare_out_of_order(struct branch_comparison *comparison, struct path_edge edge,
				 const struct tw_addr_location *from)
{
	// If the typical call is not all known, it may have gone that way too.
	if (comparison->truncated || !from->function)
		return true;
	if (!comparison->taken.len && !index_edges(comparison))
		return false;
	bool is_new = tw_map_find(&comparison->taken, edge.from) &&
		      !tw_map_find(&comparison->taken, hash_of(edge));
	return !is_new || tw_divergence_turn(comparison->divergence, from->function) ||
	       tw_vec_push(&comparison->divergence->by_function, *from);
}

static bool compare_edge(struct branch_comparison *comparison, struct path_edge edge,
			 const struct tw_addr_location *from)
{
	struct tw_divergence *divergence = comparison->divergence;
	if (comparison->broken)
		return compare_out_of_order(comparison, edge, from);
	if (!divergence->diverged && comparison->compared++ < comparison->edges.len &&
	    differ(edge, comparison->edges.items[comparison->compared - 1])) {
		divergence->diverged = true;
		divergence->first = *from;
	}
	const uint64_t *index = tw_map_find(&comparison->list_of, (uintptr_t)from->function);
	struct edge_list *list = index ? &comparison->lists.items[*index - 1] : NULL;
	if (!list || !list->next)
		return true;
	struct path_edge typical = comparison->edges.items[list->next - 1];
	list->next = differ(edge, typical) ? 0 : typical.next;
	return !differ(edge, typical) || tw_vec_push(&divergence->by_function, *from);
}

static bool add_branch(struct branch_comparison *comparison, const struct tw_view *view,
		       const struct tw_branch *branch, tw_time elapsed)
{
	struct tw_addr_location from = tw_symbolize(comparison->symbolizer, view, branch->from);
	struct tw_addr_location to = tw_symbolize(comparison->symbolizer, view, branch->to);
	// A return's target follows from its call, and the last return's differs between callers.
	struct path_edge edge = { key_of(&from),
				  .to = branch->kind == TW_BRANCH_RETURN ? 0 : key_of(&to) };
	return count_branch(comparison, branch, &from, elapsed) &&
	       (comparison->slow ? compare_edge : store_edge)(comparison, edge, &from);
}

static bool read_call(struct tw_timeline *timeline, const struct tw_call *call,
		      const struct tw_filter *filter, struct branch_comparison *comparison,
		      struct tw_error *err)
{
	tw_cleanup(tw_branches_close) struct tw_branch_cursor branches =
		tw_branches_of_call(timeline, call, filter, err);
	tw_time previous = call->span.start;
	bool in_kernel =
		tw_function_is_kernel(tw_timeline_functions(timeline), call->span.function);
	bool has_gap = call->span.flags & TW_SPAN_HAS_GAP;
	comparison->broken = call->span.flags & TW_SPAN_CUT_START;
	while (tw_branches_next_track(&branches))
		for (const struct tw_branch_batch *batch; (batch = tw_branches_next(&branches));)
			for (size_t i = 0; i < batch->len; i++) {
				const struct tw_branch *branch = &batch->items[i];
				comparison->broken |=
					has_gap &&
					(i ? branch[-1] : branches.before).kind == TW_BRANCH_GAP;
				// Interrupts are asynchronous, so they are no part of the path. Nor
				// is the kernel of a user function's, as it differs in every call.
				if (branch->kind <= TW_BRANCH_SYSCALL &&
				    tw_is_kernel_address(branch->from) == in_kernel &&
				    !add_branch(comparison, batch->view, branch,
						branch->time - previous))
					return tw_fail_memory(err);
				previous = branch->time;
			}
	return !branches.failed;
}

bool tw_divergence_find(struct tw_timeline *timeline, const struct tw_call *slow,
			const struct tw_call *typical, const struct tw_filter *filter,
			struct tw_divergence *out, struct tw_error *err)
{
	if (!tw_source_caps(tw_timeline_recording(timeline)->setup.source)->has_branches)
		return true;
	tw_cleanup(free_comparison) struct branch_comparison comparison = {
		out, .symbolizer = calloc(1, sizeof(struct tw_symbolizer))
	};
	if (!comparison.symbolizer)
		return tw_fail_memory(err);
	comparison.symbolizer->lines = true;
	comparison.symbolizer->inlined = filter->inlined;
	if (typical->track && !read_call(timeline, typical, filter, &comparison, err))
		return false;
	comparison.truncated |= typical->span.flags & TW_SPAN_HAS_GAP;
	comparison.slow = true;
	if (!read_call(timeline, slow, filter, &comparison, err))
		return false;
	out->same = !out->diverged && !comparison.truncated &&
		    !(slow->span.flags & TW_SPAN_PARTIAL) && comparison.edges.len &&
		    comparison.compared == comparison.edges.len;
	return true;
}

void tw_divergence_free(struct tw_divergence *divergence)
{
	tw_vec_free(&divergence->sites);
	tw_vec_free(&divergence->by_function);
}

const struct tw_branch_site *tw_divergence_site(const struct tw_divergence *divergence,
						const char *function, bool loops)
{
	const struct tw_branch_site *best = NULL;
	int64_t most = 0;
	tw_vec_each(site, &divergence->sites) {
		int64_t extra = loops ? (int64_t)(site->loops - site->typical_loops)
				      : site->time - site->typical_time;
		if (extra > most && site->place.function &&
		    !strcmp(site->place.function, function)) {
			most = extra;
			best = site;
		}
	}
	return best;
}

const struct tw_addr_location *tw_divergence_turn(const struct tw_divergence *divergence,
						  const char *function)
{
	tw_vec_each(turn, &divergence->by_function)
		if (turn->function && !strcmp(turn->function, function))
			return turn;
	return NULL;
}
