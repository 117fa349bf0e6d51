#include "decoder/probe/off_cpu.h"

#include "decoder/probe/clock.h"

static int compare_starts(const void *a, const void *b)
{
	const struct tw_off_cpu *first = a, *second = b;
	return first->start != second->start ? TW_COMPARE(first->start, second->start)
					     : TW_COMPARE(first->end, second->end);
}

// A thread that we stop leaves its CPU before the hold begins, and gets it back after the hold
// ends. The two overlapping intervals become one hold.
static void merge_overlaps(tw_off_cpu_list *off_cpu)
{
	size_t kept = 0;
	tw_vec_each(next, off_cpu) {
		struct tw_off_cpu *last = kept ? &off_cpu->items[kept - 1] : NULL;
		if (!last || next->start >= last->end) {
			off_cpu->items[kept++] = *next;
			continue;
		}
		last->end = TW_MAX(last->end, next->end);
		if (next->function == TW_FUNCTION_HELD)
			last->function = TW_FUNCTION_HELD;
	}
	off_cpu->len = kept;
}

bool tw_off_cpu_find(const struct tw_thread *thread, uint64_t origin, tw_off_cpu_list *out)
{
	tw_vec_each(change, &thread->switches) {
		uint64_t end =
			change == tw_vec_last(&thread->switches) ? UINT64_MAX : change[1].time;
		struct tw_off_cpu off = { tw_time_since(origin, change->time),
					  tw_time_since(origin, end), TW_FUNCTION_OFF_CPU };
		if (change->out && !tw_vec_push(out, off))
			return false;
	}
	tw_vec_each(hold, &thread->holds) {
		struct tw_off_cpu held = { tw_time_since(origin, hold->start),
					   tw_time_since(origin, hold->end), TW_FUNCTION_HELD };
		if (held.end > held.start && !tw_vec_push(out, held))
			return false;
	}
	tw_vec_sort(out, compare_starts);
	merge_overlaps(out);
	return true;
}

size_t tw_off_cpu_after(const tw_off_cpu_list *off_cpu, tw_time time)
{
	size_t low = 0, high = off_cpu->len;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (off_cpu->items[middle].end <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
