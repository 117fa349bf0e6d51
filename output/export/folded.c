/* folded.c: a line for each call stack with its self time, as flame graph tools read them. */
#include "base/cleanup.h"
#include "output/export/stacks.h"

#include <inttypes.h>
#include <string.h>

struct folded {
	const struct tw_export *job;
	struct tw_labels labels;
	struct tw_buffer out;
};

static void free_folded(struct folded *writer)
{
	tw_labels_free(&writer->labels);
	tw_buffer_free(&writer->out);
}

// The format has no escapes, and a semicolon, as in Rust's "[u8; 4]", would split the frame.
static void add_frame(struct tw_buffer *out, const char *name)
{
	size_t start = out->len;
	tw_buffer_add(out, name, strlen(name));
	for (size_t i = start; i < out->len; i++)
		if (out->data[i] == ';')
			out->data[i] = ':';
}

static bool add_line(void *context, const struct tw_stack *stack, struct tw_error *err)
{
	struct folded *writer = context;
	if (!stack->self)
		return true;
	for (size_t i = stack->len; i-- > 0;) {
		add_frame(&writer->out, writer->labels.list.items[stack->frames[i]].name);
		tw_buffer_add(&writer->out, i ? ";" : " ", 1);
	}
	tw_buffer_format(&writer->out, "%" PRIu64 "\n", stack->self);
	return tw_export_spill(writer->job, &writer->out, err);
}

bool tw_export_folded(const struct tw_export *job, struct tw_error *err)
{
	tw_cleanup(free_folded) struct folded writer = {
		.job = job,
		.labels.functions = tw_timeline_functions(job->timeline),
	};
	return tw_export_stacks(job, &writer.labels, add_line, &writer, err) &&
	       tw_export_flush(job, &writer.out, err);
}
