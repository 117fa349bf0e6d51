#include "output/export/labels.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "output/table/escape.h"

const struct tw_label *tw_label_of(struct tw_labels *labels, uint32_t function)
{
	if (function < labels->ids.len && labels->ids.items[function])
		return &labels->list.items[labels->ids.items[function] - 1];
	struct tw_line line;
	if (!tw_function_line(labels->functions, function, &line))
		line = (struct tw_line){ .file = "" };
	if (!tw_vec_fill(&labels->ids, (size_t)function + 1) ||
	    !tw_vec_fill(&labels->list, labels->list.len + 1))
		return NULL;
	struct tw_label *label = tw_vec_last(&labels->list);
	label->name = tw_text_printable(tw_function_name(labels->functions, function));
	label->image = tw_text_printable(tw_function_image_name(labels->functions, function));
	label->file = tw_text_printable(line.file);
	label->line = line.line;
	label->function = function;
	label->id = labels->ids.items[function] = (uint32_t)labels->list.len;
	return label->name && label->image && label->file ? label : NULL;
}

void tw_labels_free(struct tw_labels *labels)
{
	tw_vec_each(label, &labels->list) {
		free(label->name);
		free(label->image);
		free(label->file);
	}
	tw_vec_free(&labels->list);
	tw_vec_free(&labels->ids);
}

const char *tw_function_kind(uint32_t function)
{
	static const char *const kinds[TW_FUNCTION_GAP] = {
		[TW_FUNCTION_KERNEL] = "kernel",
		[TW_FUNCTION_OFF_CPU] = "off-cpu",
		[TW_FUNCTION_HELD] = "held",
		[TW_FUNCTION_UNKNOWN] = "unknown",
	};
	if (function < TW_FUNCTION_GAP)
		return kinds[function];
	return tw_function_is_gap(function) ? "gap" : "code";
}

struct tw_label_text tw_show_clock(const struct tw_timeline *timeline, bool viewer_says_ns)
{
	const char *clock = "real time";
	if (tw_timeline_unit(timeline) == TW_UNIT_INSTRUCTIONS)
		clock = viewer_says_ns ? "no real time: 1 ns here is 1 instruction"
				       : "no real time: it counts instructions";
	struct tw_label_text shown;
	snprintf(shown.text, sizeof(shown.text), "source %s, %s",
		 tw_source_name(tw_timeline_recording(timeline)->setup.source), clock);
	return shown;
}

struct tw_label_text tw_show_marker(const struct tw_timeline *timeline,
				    const struct tw_marker *marker)
{
	uint32_t index = marker->track->snapshot;
	const struct tw_recording *recording = tw_timeline_recording(timeline);
	struct tw_label_text shown;
	if (marker->gap)
		snprintf(shown.text, sizeof(shown.text), "gap: %s", tw_gap_name(marker->gap));
	else
		snprintf(shown.text, sizeof(shown.text), "snapshot %u: %s", index + 1,
			 tw_reason_name(recording->snapshots.items[index].reason));
	return shown;
}

void tw_add_printable(struct tw_buffer *out, const char *text)
{
	tw_cleanup(tw_free) char *printable = tw_text_printable(text);
	if (printable)
		tw_buffer_format(out, "%s", printable);
	else
		out->failed = true;
}

void tw_add_json(struct tw_buffer *out, const char *text)
{
	tw_cleanup(tw_free) char *printable = tw_text_printable(text);
	if (printable)
		tw_escape_json(out, printable);
	else
		out->failed = true;
}

const char *tw_process_name(const struct tw_timeline *timeline, const struct tw_thread *thread)
{
	const struct tw_thread *leader =
		tw_recording_thread(tw_timeline_recording(timeline), thread->pid);
	return (leader ? leader : thread)->name;
}

const char *tw_sample_name(const struct tw_timeline *timeline, const struct tw_sample *sample)
{
	return sample->event == TW_PAGE_FAULTS
		       ? "page fault"
		       : tw_timeline_recording(timeline)->setup.sampling.events[sample->event].name;
}
