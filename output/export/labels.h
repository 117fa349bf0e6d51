/* labels.h: the words with which an export describes functions, spans and the recording.
 *
 * All text from here is valid UTF-8 on one line. */
#pragma once

#include "base/buffer.h"
#include "decoder/timeline/timeline.h"

struct tw_label {
	char *name, *image;
	char *file; // "" when the source is unknown
	uint32_t line;
	uint32_t function;
};

// Numbers functions in the order in which they are asked for, because the decoder's own numbers
// must not show in any output. Start with only `functions` set.
struct tw_labels {
	struct tw_functions *functions;
	TW_VEC(struct tw_label) list;
	TW_VEC(uint32_t) places; // by function: its index in the list plus one, or 0
};

// The index of a function's label, which is made if it is new.
bool tw_labels_index(struct tw_labels *labels, uint32_t function, uint32_t *out,
		     struct tw_error *err);
void tw_labels_free(struct tw_labels *labels);

// "code", or why there is none to see: "kernel", "off-cpu", "held", "unknown" or "gap".
const char *tw_function_kind(uint32_t function);

#define TW_PUBLIC_FLAGS ((1u << TW_SPAN_PUBLIC_FLAGS) - 1)

struct tw_words {
	char text[160];
};

struct tw_words tw_show_flags(uint32_t flags, const char *between); // "tail|cut-end"
// The source and the clock. `viewer_says_ns` is for viewers that cannot be told another unit.
struct tw_words tw_show_clock(const struct tw_timeline *timeline, bool viewer_says_ns);

// Appends untrusted text in its printable form: as it is, or as a JSON string with its quotes.
void tw_add_printable(struct tw_buffer *out, const char *text);
void tw_add_json(struct tw_buffer *out, const char *text);

// The name of the thread's process; untrusted.
const char *tw_process_name(const struct tw_timeline *timeline, const struct tw_thread *thread);

// Viewers take 0 for the idle task and reject less, yet a bare trace has no ids.
static inline uint32_t tw_viewer_id(int32_t id)
{
	return id > 0 ? (uint32_t)id : 1;
}
