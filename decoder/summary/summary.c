#include "decoder/summary/summary.h"

#include "decoder/functions.h"

void tw_summary_free(struct tw_summary *summary)
{
	tw_vec_each(histogram, &summary->histograms)
		tw_call_histogram_free(histogram);
	tw_vec_free(&summary->costs);
	tw_vec_free(&summary->histograms);
	tw_vec_free(&summary->edges);
	tw_vec_free(&summary->stacks);
	tw_code_ranges_free(&summary->ranges);
	free(summary->stored);
	*summary = (struct tw_summary){ 0 };
}

void tw_summary_drop_unused_edges(struct tw_summary *summary)
{
	size_t kept = 0;
	tw_vec_each(edge, &summary->edges)
		if (edge->calls || edge->total)
			summary->edges.items[kept++] = *edge;
	summary->edges.len = kept;
}

double tw_summary_share_seen(const struct tw_summary *summary)
{
	double seen = 0, lost = 0;
	for (uint32_t function = 0; function < summary->costs.len; function++)
		if (!tw_function_is_off_cpu(function))
			*(tw_function_is_gap(function) ? &lost : &seen) +=
				(double)summary->costs.items[function].self;
	return lost > 0 ? seen / (seen + lost) : 1;
}
