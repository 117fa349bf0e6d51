/* labels.h: the text with which exports name functions, markers and the recording.
 *
 * Invariant: a label, and any text that is appended here, is valid UTF-8 on one line. */
#pragma once

#include "analysis/timeline/markers.h"
#include "base/buffer.h"

struct tw_label {
	char *name, *image;
	char *file; // "" when the source is unknown
	uint32_t line;
	uint32_t function;
	uint32_t id; // its index in the list, plus one
};

// Numbers functions in order of first use, because no output may depend on the decoder's own
// numbers. Start with only `functions` set.
struct tw_labels {
	struct tw_functions *functions;
	TW_VEC(struct tw_label) list;
	TW_VEC(uint32_t) ids; // by function; 0: no label yet
};

// Makes the label if it is new. The pointer is valid until the next call, but the strings until the
// labels are freed. Null when memory runs out.
const struct tw_label *tw_label_of(struct tw_labels *labels, uint32_t function);
void tw_labels_free(struct tw_labels *labels);

// "code", or why there is no code to show: "kernel", "off-cpu", "held", "unknown" or "gap".
const char *tw_function_kind(uint32_t function);

#define TW_PUBLIC_FLAGS ((1u << TW_SPAN_PUBLIC_FLAGS) - 1)

struct tw_label_text {
	char text[160];
};

// The source and its clock. `viewer_says_ns` is for viewers that cannot be told another unit.
struct tw_label_text tw_show_clock(const struct tw_timeline *timeline, bool viewer_says_ns);
// "snapshot 3: slow" or "gap: overflow"
struct tw_label_text tw_show_marker(const struct tw_timeline *timeline,
				    const struct tw_marker *marker);

// "page fault", or the name of an --event; untrusted.
const char *tw_sample_name(const struct tw_timeline *timeline, const struct tw_sample *sample);

static inline const char *tw_marker_category(const struct tw_marker *marker)
{
	return marker->gap ? "gap" : "trigger";
}

// Appends untrusted text in its printable form: bare, or as a JSON string with its quotes.
void tw_add_printable(struct tw_buffer *out, const char *text);
void tw_add_json(struct tw_buffer *out, const char *text);

// The name of the thread's process; untrusted.
const char *tw_process_name(const struct tw_timeline *timeline, const struct tw_thread *thread);

// A pid or tid that viewers accept. They take 0 for the idle task and reject negative ids, but an
// imported raw trace has no ids.
static inline uint32_t tw_viewer_id(int32_t id)
{
	return id > 0 ? (uint32_t)id : 1;
}
