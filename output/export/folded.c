/* folded.c: a line for each call stack with its self time, as flame graph tools read them. */
#include "analysis/profile/stacks.h"
#include "base/cleanup.h"
#include "output/export/export.h"

#include <inttypes.h>
#include <string.h>

// The format has no escapes, and a semicolon, as in Rust's "[u8; 4]", would split the frame.
static void add_frame(struct tw_buffer *out, const char *name)
{
	size_t start = out->len;
	tw_buffer_add(out, name, strlen(name));
	for (size_t i = start; i < out->len; i++)
		if (out->data[i] == ';')
			out->data[i] = ':';
}

bool tw_export_folded(struct tw_export *job, struct tw_error *err)
{
	tw_cleanup(tw_vec_free) tw_stacks stacks = { 0 };
	tw_cleanup(tw_vec_free) TW_VEC(const char *) names = { 0 }; // innermost first
	if (!tw_stacks_build(job->timeline, job->filter, &stacks, err))
		return false;
	for (uint32_t i = 0; i < stacks.len; i++) {
		if (!stacks.items[i].self)
			continue;
		for (uint32_t at = i; at != TW_NO_PATH; at = stacks.items[at].parent) {
			const struct tw_label *label =
				tw_label_of(&job->labels, stacks.items[at].function);
			if (!label || !tw_vec_push(&names, label->name))
				return tw_fail_memory(err);
		}
		while (names.len) {
			add_frame(&job->out, names.items[--names.len]);
			tw_buffer_add(&job->out, names.len ? ";" : " ", 1);
		}
		tw_buffer_format(&job->out, "%" PRIu64 "\n", stacks.items[i].self);
		if (!tw_export_flush_if_full(job, err))
			return false;
	}
	return true;
}
