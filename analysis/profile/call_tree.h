/* call_tree.h: the calling-context tree: spans summed by their whole call path. */
#pragma once

#include "analysis/profile/ancestry.h"
#include "base/map.h"
#include "decoder/timeline/timeline.h"

#define TW_NO_PATH UINT32_MAX

struct tw_path {
	uint32_t parent; // an earlier path, or TW_NO_PATH
	uint32_t function;
	uint64_t calls;        // the spans whose entry was seen
	uint64_t instructions; // without those of its callees
	tw_time self, total;
};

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
// Adds all the spans that pass the filter.
bool tw_call_tree_build(struct tw_timeline *timeline, const struct tw_filter *filter,
			struct tw_call_tree *out, struct tw_error *err);
void tw_call_tree_free(struct tw_call_tree *tree);
