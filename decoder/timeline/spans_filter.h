/* spans_filter.h: passes on only the chosen calls, with their callees, from spans that come by
 * entry. */
#pragma once

#include "decoder/timeline/timeline.h"

// Remembers which functions a FUNC covers. Zero all but its first two fields.
struct tw_matcher {
	struct tw_functions *functions;
	const char *func;
	TW_VEC(uint8_t) verdicts; // by function
};

bool tw_matcher_covers(struct tw_matcher *matcher, uint32_t function);

// A chosen call whose callees are coming.
struct tw_subtree {
	bool open;
	uint32_t depth;
};

struct tw_span_filter {
	const struct tw_filter *filter;
	const struct tw_span_sink *sink;
	struct tw_matcher matcher;
	struct tw_subtree call, function;
	bool found_call;
};

// A `spans` callback for a sink whose context is a filter.
bool tw_filter_spans(void *context, const struct tw_span *spans, size_t len, struct tw_error *err);
