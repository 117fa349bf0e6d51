/* excerpts.h: keeps the spans of some calls while a cursor passes them, so that the trace need not
 * be decoded again once it is known which calls matter.
 *
 * An excerpt is one selected call with its callees and tail calls. Memory is bounded, so an excerpt
 * may lack its spans, and is then read from the trace after all. */
#pragma once

#include "decoder/timeline/spans.h"

struct tw_excerpt {
	const struct tw_track *track;
	uint64_t sequence; // in the order of the trace
	size_t holders;
	struct tw_span *spans; // null if they were not kept
	size_t len;
};

// A zeroed one is empty.
struct tw_excerpts {
	TW_VEC(struct tw_span) current; // the spans so far of the call that is being read
	bool overflowed;                // they did not fit
	struct tw_excerpt *held;        // for that call, if anybody wants it
	uint64_t count;
	size_t kept_spans;
};

// The `observe` of a tw_call_cursor whose filter has a function. `context` is the tw_excerpts.
void tw_excerpts_observe(void *context, const struct tw_span *span);
// Gives the excerpt that the last span is in. It has its spans once the next begins, or after
// tw_excerpts_finish. Null when memory runs out.
struct tw_excerpt *tw_excerpt_hold(struct tw_excerpts *excerpts, const struct tw_track *track);
void tw_excerpt_release(struct tw_excerpts *excerpts, struct tw_excerpt **excerpt);
void tw_excerpts_finish(struct tw_excerpts *excerpts);

typedef TW_VEC(const struct tw_excerpt *) tw_excerpt_list;

// Puts them in the order of the trace, each once. Empties the list if any lacks its spans.
void tw_excerpt_list_finish(tw_excerpt_list *list);

// Works as tw_span_cursor does, on a finished list. If that is empty, it reads the trace.
struct tw_excerpt_cursor {
	struct tw_span_cursor spans; // its `track` and `failed` are the cursor's
	const tw_excerpt_list *list;
	size_t next;
};

struct tw_excerpt_cursor tw_excerpt_cursor_open(const tw_excerpt_list *list,
						struct tw_timeline *timeline,
						const struct tw_filter *filter,
						struct tw_error *err);
bool tw_excerpt_cursor_next_track(struct tw_excerpt_cursor *cursor);
const struct tw_span *tw_excerpt_cursor_next(struct tw_excerpt_cursor *cursor);
void tw_excerpt_cursor_close(struct tw_excerpt_cursor *cursor);
