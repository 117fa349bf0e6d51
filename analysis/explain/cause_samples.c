#include "analysis/explain/cause_samples.h"

#include "base/cleanup.h"
#include "base/map.h"

tw_time tw_fault_time(const struct tw_track_events *events, const struct tw_placed_sample *fault)
{
	tw_time length = (tw_time)fault->sample->duration * TW_TIME_SCALE;
	return length - tw_off_cpu_between(events, fault->time, fault->time + length);
}

static bool find_code(const struct tw_thread *thread, const tw_placed_samples *samples,
		      struct tw_cause_samples *out)
{
	tw_cleanup(tw_free) struct tw_symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
	tw_cleanup(tw_map_free) struct tw_map counts = { 0 };
	if (!symbolizer)
		return false;
	symbolizer->lines = true;
	tw_vec_each(placed, samples) {
		uint64_t until;
		struct tw_addr_location code = tw_symbolize(
			symbolizer, tw_space_view(thread->space, placed->sample->time, &until),
			placed->sample->ip);
		const uint64_t key[] = { (uintptr_t)code.function, (uintptr_t)code.line.file,
					 code.line.file ? code.line.line : code.offset };
		uint64_t *count = tw_map_insert(&counts, tw_hash_bytes(key, sizeof(key)));
		if (!count)
			return false;
		if (code.function && ++*count > out->in_code) {
			out->in_code = *count;
			out->code = code;
		}
	}
	return true;
}

// Looks in the first listing of mappings that was made after the fault.
static const struct tw_faulted_area *area_of(const struct tw_thread *thread,
					     const struct tw_sample *fault)
{
	size_t first = tw_vec_count_up_to(&thread->areas, fault->time - 1);
	for (size_t i = first; i < thread->areas.len &&
			       thread->areas.items[i].time == thread->areas.items[first].time;
	     i++)
		if (thread->areas.items[i].start <= fault->address &&
		    fault->address < thread->areas.items[i].end)
			return &thread->areas.items[i];
	return NULL;
}

// Faults in no known mapping count together, as key 0.
static bool find_memory(const struct tw_thread *thread, const tw_placed_samples *faults,
			struct tw_cause_samples *out)
{
	tw_cleanup(tw_map_free) struct tw_map counts = { 0 };
	uint64_t most = 0;
	tw_vec_each(fault, faults) {
		const struct tw_faulted_area *area = area_of(thread, fault->sample);
		uint64_t *count = tw_map_insert(&counts, area ? area->start + 1 : 0);
		if (!count)
			return false;
		if (++*count > out->in_memory) {
			out->in_memory = *count;
			out->memory = area ? area->name : NULL;
			most = area ? area->start + 1 : 0;
		}
	}
	out->lowest = UINT64_MAX;
	tw_vec_each(fault, faults) {
		const struct tw_faulted_area *area = area_of(thread, fault->sample);
		if ((area ? area->start + 1 : 0) != most)
			continue;
		out->lowest = TW_MIN(out->lowest, fault->sample->address);
		out->highest = TW_MAX(out->highest, fault->sample->address);
	}
	return true;
}

bool tw_cause_samples_sum(const struct tw_thread *thread, const struct tw_track_events *events,
			  const tw_placed_samples *samples, uint64_t period,
			  struct tw_cause_samples *out)
{
	if (!samples->len)
		return true;
	bool faults = samples->items->sample->event == TW_PAGE_FAULTS;
	if (!find_code(thread, samples, out) || (faults && !find_memory(thread, samples, out)))
		return false;
	tw_vec_each(fault, samples)
		out->handler_time += tw_fault_time(events, fault);
	out->count = samples->len * period;
	out->in_code *= period;
	return true;
}
