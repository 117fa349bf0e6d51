/* call_tree.h: the calling-context tree: spans summed by their whole call path. */
#pragma once

#include "analysis/profile/ancestry.h"
#include "base/map.h"
#include "decoder/cost.h"
#include "decoder/timeline/timeline.h"

struct tw_path {
	uint32_t parent; // an earlier path, or TW_NO_PATH
	uint32_t function;
	uint64_t calls;        // the spans whose entry was seen
	uint64_t cut;          // the spans whose start or end is not in the trace
	uint64_t instructions; // without those of its callees
	tw_time self, total;
};

// Adds a path as tw_cost_add does a span. Its spans count for the mean only if none is cut.
static inline void tw_cost_add_path(struct tw_cost *cost, const struct tw_path *path,
				    bool is_outermost)
{
	cost->spans += TW_MAX(path->calls, path->cut);
	cost->calls += path->calls;
	cost->instructions += path->instructions;
	tw_time_add(&cost->self, path->self);
	tw_time_add(&cost->total, is_outermost ? path->total : 0);
	if (path->calls && !path->cut) {
		cost->whole += path->calls;
		cost->whole_time += (double)path->total;
	}
}

// A zeroed tree is empty.
struct tw_call_tree {
	TW_VEC(struct tw_path) paths; // in the order in which they were first taken
	struct tw_map children;       // (parent, function) to path + 1
	tw_ancestry open;
};

// Finds a path, or adds it with no cost.
bool tw_call_tree_path(struct tw_call_tree *tree, uint32_t parent, uint32_t function, uint32_t *out,
		       struct tw_error *err);
// Adds the next span in TW_BY_ENTRY order, and returns its path.
bool tw_call_tree_add(struct tw_call_tree *tree, const struct tw_span *span, uint32_t *out,
		      struct tw_error *err);
// Adds all the spans that pass the filter, or those of the summary that it means.
bool tw_call_tree_build(struct tw_timeline *timeline, const struct tw_filter *filter,
			struct tw_call_tree *out, struct tw_error *err);
void tw_call_tree_free(struct tw_call_tree *tree);

// Recursion counts once if a sum takes only the paths that have no ancestor with the same key. This
// replaces each path's key, which is a small number, with whether it is such a path.
bool tw_call_tree_find_outermost(const struct tw_call_tree *tree, uint32_t *keys,
				 struct tw_error *err);
