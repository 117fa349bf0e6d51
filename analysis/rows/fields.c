#include "analysis/rows/fields.h"

void tw_fields_add(struct tw_fields *fields, const struct tw_field *more, size_t count)
{
	for (size_t i = 0; i < count; i++)
		fields->items[fields->len++] = more[i];
}

void tw_fields_add_events(struct tw_fields *fields, const struct tw_timeline *timeline,
			  size_t offset)
{
	const struct tw_sampling *sampling = &tw_timeline_recording(timeline)->setup.sampling;
	for (uint32_t event = TW_PAGE_FAULTS + 1; event < sampling->count; event++)
		fields->items[fields->len++] =
			(struct tw_field){ sampling->events[event].name, TW_FIELD_EVENT, offset,
					   event - 1 };
}

struct tw_function_fields tw_function_fields_of(struct tw_timeline *timeline, uint32_t function)
{
	struct tw_functions *functions = tw_timeline_functions(timeline);
	struct tw_function found = tw_functions_get(functions, function);
	const char *image = tw_function_image_name(functions, function);
	return (struct tw_function_fields){ tw_function_name(functions, function),
					    *image ? image : NULL,
					    found.image ? found.address : TICKWISE_NO_ADDRESS };
}

bool tw_counts_instructions(const struct tw_timeline *timeline)
{
	return tw_source_caps(tw_timeline_recording(timeline)->setup.source)->has_branches;
}

struct tw_event_fields tw_event_fields_of(const struct tw_timeline *timeline,
					  const struct tw_event_counts *counts)
{
	const struct tw_sampling *sampling = &tw_timeline_recording(timeline)->setup.sampling;
	struct tw_event_fields fields;
	for (uint32_t event = 0; event < TW_MAX_SAMPLED; event++)
		fields.counts[event] =
			tw_if_known(event < sampling->count && !counts->partial,
				    counts->samples[event] * sampling->events[event].period);
	return fields;
}
