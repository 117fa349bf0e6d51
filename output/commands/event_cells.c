#include "output/commands/event_cells.h"

static const struct tw_sampling *sampling_of(const struct tw_query *query)
{
	return &tw_timeline_recording(query->timeline)->setup.sampling;
}

size_t tw_event_columns(const struct tw_query *query, struct tw_column *out)
{
	const struct tw_sampling *sampling = sampling_of(query);
	size_t count = 0;
	out[count++] = (struct tw_column){ .title = "off CPU" };
	out[count++] = (struct tw_column){ .title = "faults" };
	for (uint32_t event = TW_PAGE_FAULTS + 1; event < sampling->count; event++)
		out[count++] = (struct tw_column){ .title = sampling->events[event].name };
	return count;
}

void tw_event_cells(const struct tw_query *query, struct tw_table *table,
		    const struct tw_event_counts *counts, bool partial)
{
	const struct tw_sampling *sampling = sampling_of(query);
	if (tw_table_known(table, counts->off_cpu))
		tw_table_time(table, counts->off_cpu);
	for (uint32_t event = 0; event < TW_MAX(sampling->count, TW_PAGE_FAULTS + 1); event++) {
		uint64_t period = sampling->events[event].period;
		uint64_t count = counts->samples[event] * period;
		if (!tw_table_known(table, event < sampling->count && count))
			continue;
		if (period > 1 && !partial)
			tw_table_marked_count(table, "~", count, "");
		else
			tw_table_count_at_least(table, count, partial);
	}
}
