#include "collector/sources/probe/overhead.h"

#include "base/cleanup.h"
#include "base/tsc.h"
#include "collector/sources/probe/drop.h"
#include "collector/sources/probe/plan_cache.h"

#include <math.h>
#include <time.h>

enum {
	EVENT = sizeof(struct tw_probe_event),
	MAX_SAMPLE = 1 << 17, // events, of one thread at one time
	MIN_SAMPLED = 16,     // a function with fewer events in the samples is not hot
};

#define PERIOD_NS 5e6
#define MAX_DEBT_NS 2e6
// Calibration times probes in a tight loop. In a real program they also miss caches, mispredict
// jumps and drain a full pipeline.
#define REAL_COST 2.5
// A drop aims at this part of the budget, so that the next small change needs no further pause.
#define AIM 0.75
// The functions that can be dropped may always use this part of it, whatever the triggers cost.
#define LEAST_AIM 0.1
// A drop stops once only this part of the events is left. Their cost is lost in the error of the
// estimate for the rest, so they are judged once that is gone.
#define LEAST_LEFT 0.1

struct drop_candidate {
	uint32_t number;
	double events;
	double rank;
};

typedef TW_VEC(struct drop_candidate) drop_candidates;

static double event_ticks(const struct tw_prober *prober)
{
	return prober->settings.header.event_cost / 256.0;
}

static double event_ns(const struct tw_prober *prober)
{
	return event_ticks(prober) / prober->calibration.ticks_per_ns;
}

static bool is_enabled(const struct tw_prober *prober)
{
	return prober->filter.records && prober->session->options->max_overhead > 0;
}

// The kernel's count starts with the process, so the first reading is only a base. If the process
// is gone, it is taken to have been busy since the reading before.
static void count_cpu_time(struct tw_prober *prober, struct tw_process *process)
{
	struct tw_probed_process *probed = tw_prober_data(prober, process);
	if (!probed || !probed->arena)
		return;
	clockid_t clock;
	struct timespec time;
	uint64_t now = tw_rdtsc();
	if (!clock_getcpuclockid(process->pid, &clock) && !clock_gettime(clock, &time)) {
		double ns = time.tv_sec * 1e9 + time.tv_nsec;
		prober->overhead.cpu_ns += probed->cpu_read ? fmax(ns - probed->cpu_ns, 0) : 0;
		probed->cpu_ns = ns;
	} else if (probed->cpu_read) {
		prober->overhead.cpu_ns +=
			(now - probed->cpu_read) / prober->calibration.ticks_per_ns;
	}
	probed->cpu_read = now;
}

static void count_events(struct tw_prober *prober, struct tw_task *task)
{
	struct tw_overhead *overhead = &prober->overhead;
	struct tw_probed_thread *thread = task->source_data;
	if (!thread || !thread->slot)
		return;
	uint64_t head = __atomic_load_n(&thread->slot->head, __ATOMIC_ACQUIRE) & -(uint64_t)EVENT;
	uint64_t events = (head - TW_MIN(thread->counted, head)) / EVENT;
	thread->counted = head;
	uint64_t ring = prober->settings.ring_bytes;
	uint64_t count = TW_MIN(events, TW_MIN(ring / EVENT / 2, MAX_SAMPLE));
	// If memory runs out, this sample is left out.
	if (!count || !tw_vec_fill(&overhead->tally, prober->next_function))
		return;
	// While all is well, a little is enough to show what the next debt began with.
	if (overhead->debt_ns <= 0)
		count = TW_MIN(count, MAX_SAMPLE / 16);
	struct tw_ring_sample sample = { thread->slot, ring - 1, head - count * EVENT, head,
					 (double)events / count };
	const uint32_t *watched_ps = prober->calibration.costs.watched;
	double watched_weight = 1 + (watched_ps[0] + watched_ps[1]) / 2e3 / event_ns(prober);
	overhead->events +=
		tw_tally_add(&overhead->tally, &sample, event_ticks(prober), watched_weight);
}

void tw_overhead_count(struct tw_prober *prober, struct tw_task *task)
{
	if (!is_enabled(prober))
		return;
	count_events(prober, task);
	count_cpu_time(prober, task->process);
}

static int by_falling_rank(const void *left, const void *right)
{
	return TW_COMPARE(((const struct drop_candidate *)right)->rank,
			  ((const struct drop_candidate *)left)->rank);
}

// Ranks by events over duration: a short function goes before its caller, which runs as often.
// Also sums the events of the triggers, and of the other functions that still have probes.
static bool find_candidates(struct tw_prober *prober, drop_candidates *out, double *kept,
			    double *others)
{
	const tw_tally *tally = &prober->overhead.tally;
	for (uint32_t number = TW_SAMPLE_FUNCTION + 1; number < tally->len; number++) {
		const struct tw_function_tally *seen = &tally->items[number];
		if (!seen->sampled)
			continue;
		struct tw_plan *plan = tw_prober_plan_of(prober, number);
		if (!plan->triggers_kept && !tw_plan_keep_triggers(plan, prober->session->options))
			return false;
		plan->triggers_kept = true;
		const struct tw_planned_function *function =
			&plan->functions.items[number - plan->first];
		if (function->dropped)
			continue;
		*(function->kept ? kept : others) += seen->events;
		struct drop_candidate candidate = { number, seen->events,
						    seen->events / (tw_tally_duration(seen) +
								    2 * event_ticks(prober)) };
		if (!function->kept && seen->sampled >= MIN_SAMPLED && !tw_vec_push(out, candidate))
			return false;
	}
	tw_vec_sort(out, by_falling_rank);
	return true;
}

static bool drop_hottest(struct tw_prober *prober, struct tw_error *err)
{
	struct tw_overhead *overhead = &prober->overhead;
	tw_cleanup(tw_vec_free) drop_candidates candidates = { 0 };
	tw_cleanup(tw_vec_free) tw_function_numbers chosen = { 0 };
	double kept = 0, others = 0;
	if (!find_candidates(prober, &candidates, &kept, &others))
		return tw_fail_memory(err);
	double budget = overhead->budget_ns / (event_ns(prober) * REAL_COST); // in events
	if (kept > budget && !overhead->noted_trigger) {
		tw_note(prober->session->notes,
			"the probes of %s alone cost more than --max-overhead allows; trigger on a function that is called less often",
			tw_trigger_name(prober->session->options));
		overhead->noted_trigger = true;
	}
	double allowed = fmax(fmax(AIM * budget - kept, LEAST_AIM * budget), LEAST_LEFT * others);
	// Triggers that are over the budget keep the debt growing, which is no reason to drop more.
	if (others <= fmax(budget - kept, 2 * LEAST_AIM * budget))
		return true;
	for (size_t i = 0; i < candidates.len && others > allowed; i++) {
		others -= candidates.items[i].events;
		if (!tw_vec_push(&chosen, candidates.items[i].number))
			return tw_fail_memory(err);
	}
	if (!chosen.len)
		return true;
	bool ok = tw_prober_drop(prober, &chosen, err);
	overhead->dropped += chosen.len;
	return ok;
}

// Outside a region, probes cost time but record nothing. So they are made to record, to be counted:
// the next region's start discards those events. A stream would keep them, and the latency trigger
// would act on them.
static void record_between_regions(const struct tw_prober *prober, const struct tw_task *task)
{
	const struct tw_probed_thread *thread = task->source_data;
	if (task->paused && !task->exited && thread && thread->slot && !thread->dropped &&
	    !prober->session->stream && !tw_times_every_call(prober->session->options))
		thread->slot->recording = true;
}

static void count_all(struct tw_prober *prober)
{
	tw_vec_each(task, &prober->session->tracee.tasks) {
		count_events(prober, *task);
		record_between_regions(prober, *task);
	}
	tw_vec_each(process, &prober->session->tracee.processes)
		count_cpu_time(prober, *process);
	prober->overhead.counted_tsc = tw_rdtsc();
}

static bool catch_up_forks(struct tw_prober *prober, struct tw_error *err)
{
	tw_vec_each(process, &prober->session->tracee.processes) {
		struct tw_probed_process *probed = (*process)->source_data;
		if (!probed || !probed->may_lack_drops)
			continue;
		probed->may_lack_drops = false;
		if (!tw_prober_repeat_drops(prober, *process, err))
			return false;
	}
	return true;
}

static void forgive_debt(struct tw_overhead *overhead)
{
	overhead->debt_ns = overhead->budget_ns = overhead->cpu_ns = overhead->events = 0;
	overhead->tally.len = 0;
}

bool tw_overhead_enforce(struct tw_prober *prober, struct tw_error *err)
{
	struct tw_overhead *overhead = &prober->overhead;
	if (!is_enabled(prober) ||
	    tw_rdtsc() - overhead->counted_tsc < PERIOD_NS * prober->calibration.ticks_per_ns)
		return true;
	if (!catch_up_forks(prober, err))
		return false;
	count_all(prober);
	// Where the cost is nearly all, the rest is too uncertain to act on. A later drop corrects.
	double cost_ns = overhead->events * event_ns(prober) * REAL_COST;
	double share = prober->session->options->max_overhead;
	double least_ns = fmax(overhead->cpu_ns, cost_ns / 2) / (4 + 4 * fmin(share, 1));
	overhead->budget_ns = share * fmax(overhead->cpu_ns - cost_ns, least_ns);
	overhead->debt_ns = cost_ns - overhead->budget_ns;
	if (overhead->debt_ns > 0 && overhead->debt_ns < MAX_DEBT_NS)
		return true;
	if (overhead->debt_ns > 0) {
		if (!drop_hottest(prober, err))
			return false;
		count_all(prober); // what ran meanwhile still had those probes
	}
	forgive_debt(overhead);
	return true;
}

void tw_overhead_note(const struct tw_prober *prober)
{
	uint64_t count = prober->overhead.dropped;
	// A monitor has shown them, and there may be no file to ask.
	if (count && !prober->session->options->monitor)
		tw_note(prober->session->notes,
			"--max-overhead took the probes off %s function%s; `tickwise probes --skipped` says which, and when",
			tw_show_count(count).text, count == 1 ? "" : "s");
}
