#include "output/commands/event_cells.h"

static const struct tw_sampling *sampling_of(const struct tw_query *query)
{
	return &tw_timeline_recording(query->timeline)->setup.sampling;
}

size_t tw_event_columns(const struct tw_query *query, bool with_detail, struct tw_column *out)
{
	const struct tw_sampling *sampling = sampling_of(query);
	size_t count = 0;
	out[count++] = (struct tw_column){ "off_cpu", "off CPU", TW_ALIGN_RIGHT };
	out[count++] = (struct tw_column){ "page_faults", "faults", TW_ALIGN_RIGHT };
	if (with_detail)
		out[count++] = (struct tw_column){ .field = "detail" };
	for (uint32_t event = TW_PAGE_FAULTS + 1; event < sampling->count; event++) {
		const char *name = sampling->events[event].name;
		out[count++] = (struct tw_column){ name, name, TW_ALIGN_RIGHT };
	}
	return count;
}

static void sample_cell(const struct tw_query *query, struct tw_table *table,
			const struct tw_event_cells *cells, uint32_t event)
{
	const struct tw_sampling *sampling = sampling_of(query);
	uint64_t period = sampling->events[event].period;
	uint64_t count = cells->counts->samples[event] * period;
	bool text = tw_query_is_text(query);
	if (!tw_table_known(table,
			    event < sampling->count && (text ? count : cells->knows_samples)))
		return;
	if (text && period > 1 && !cells->partial)
		tw_table_format(table, "~%s", tw_show_count(count).text);
	else
		tw_table_count_at_least(table, count, cells->partial);
}

void tw_event_cells(const struct tw_query *query, struct tw_table *table,
		    const struct tw_event_cells *cells)
{
	tw_time off_cpu = cells->counts->off_cpu;
	if (tw_table_known(table, tw_query_is_text(query) ? off_cpu : cells->knows_off_cpu))
		tw_table_time(table, off_cpu);
	sample_cell(query, table, cells, TW_PAGE_FAULTS);
	if (cells->detail && tw_table_known(table, *cells->detail))
		tw_table_text(table, cells->detail);
	for (uint32_t event = TW_PAGE_FAULTS + 1; event < sampling_of(query)->count; event++)
		sample_cell(query, table, cells, event);
}
