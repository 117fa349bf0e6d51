#include "collector/sources/probe/thinning.h"

#include "base/cleanup.h"
#include "base/vec.h"

// A run of fewer events stays: it saves little, and may well belong to the upper levels.
#define SHORTEST_RUN 64
#define NONE SIZE_MAX

struct unclosed_call {
	size_t entry;  // its index
	size_t before; // the index of the program's event before that, or NONE
	uint32_t sp;
};

// The indexes of the first and last events of consecutive short calls.
struct short_run {
	size_t first, last;
};

struct thinner {
	const struct tw_probe_event *events;
	uint64_t ticks;
	TW_VEC(struct unclosed_call) stack;
	TW_VEC(struct short_run) runs;
	size_t previous; // the index of the program's last event, or NONE
};

static void free_thinner(struct thinner *thinner)
{
	tw_vec_free(&thinner->stack);
	tw_vec_free(&thinner->runs);
}

static bool is_short(const struct thinner *thinner, size_t first, size_t last)
{
	return thinner->events[last].tsc - thinner->events[first].tsc < thinner->ticks;
}

// Whether a run ends at index `last`, shortly before index `next`.
static bool run_leads_to(const struct thinner *thinner, size_t last, size_t next)
{
	return thinner->runs.len && tw_vec_last(&thinner->runs)->last == last &&
	       is_short(thinner, last, next);
}

// The innermost call ends at index `last`. The very first call stays, as it may be the second half
// of a call into a library, whose first half came before these events.
static bool end_call(struct thinner *thinner, size_t last)
{
	struct unclosed_call call = thinner->stack.items[--thinner->stack.len];
	if (call.before == NONE || !is_short(thinner, call.entry, last))
		return true;
	while (thinner->runs.len && tw_vec_last(&thinner->runs)->first > call.entry)
		thinner->runs.len--;
	if (!run_leads_to(thinner, call.before, call.entry))
		return tw_vec_push(&thinner->runs, (struct short_run){ call.entry, last });
	tw_vec_last(&thinner->runs)->last = last;
	return true;
}

static enum tw_event_kind innermost_kind(const struct thinner *thinner)
{
	return tw_event_kind(&thinner->events[tw_vec_last(&thinner->stack)->entry]);
}

// Removes the calls that an event shows to be over, although they have had no exit.
static bool unwind(struct thinner *thinner, size_t index)
{
	const struct tw_probe_event *event = &thinner->events[index];
	while (thinner->stack.len) {
		int32_t above = (int32_t)(tw_event_frame(event) - tw_vec_last(&thinner->stack)->sp);
		// A library's function may have probes of its own, besides those at its call.
		bool is_inside = innermost_kind(thinner) == TW_EVENT_LIBRARY_CALL &&
				 tw_event_kind(event) == TW_EVENT_ENTRY;
		if (above < 0 || (!above && (tw_event_closes(event) || is_inside)))
			break;
		bool jumped = innermost_kind(thinner) == TW_EVENT_LIBRARY_JUMP &&
			      is_short(thinner, thinner->previous, index);
		if (!jumped)
			thinner->stack.len--;
		else if (!end_call(thinner, thinner->previous))
			return false;
	}
	return true;
}

static bool add_event(struct thinner *thinner, size_t index)
{
	const struct tw_probe_event *event = &thinner->events[index];
	if (!unwind(thinner, index))
		return false;
	if (!tw_event_closes(event))
		return tw_vec_push(
			&thinner->stack,
			(struct unclosed_call){ index, thinner->previous, tw_event_frame(event) });
	if (thinner->stack.len && tw_vec_last(&thinner->stack)->sp == tw_event_frame(event))
		return end_call(thinner, index);
	// The caller's probe after a call that has had an exit of its own.
	if (tw_event_kind(event) == TW_EVENT_LIBRARY_RETURN &&
	    run_leads_to(thinner, thinner->previous, index) &&
	    thinner->events[thinner->previous].sp == tw_event_frame(event))
		tw_vec_last(&thinner->runs)->last = index;
	return true;
}

// Gives the index after the events that stand for the run.
static size_t replace_run(struct tw_probe_event *events, size_t at, struct short_run run)
{
	struct tw_probe_event begin = { events[run.first].tsc, TW_EVENT_THINNED_BEGIN, 0 };
	struct tw_probe_event end = { events[run.last].tsc, TW_EVENT_THINNED_END, 0 };
	uint64_t paused = 0;
	bool opened = false;
	for (const struct tw_probe_event *event = events + run.first; event <= events + run.last;
	     event++) {
		if (event->site == TW_EVENT_PAUSE)
			paused += event->sp;
		if (!tw_event_from_program(event))
			continue;
		begin.sp++;
		end.sp += opened && tw_event_closes(event);
		opened = !tw_event_closes(event);
	}
	events[at++] = begin;
	if (paused)
		events[at++] = (struct tw_probe_event){ end.tsc, TW_EVENT_PAUSE,
							TW_MIN(paused, UINT32_MAX) };
	events[at++] = end;
	return at;
}

bool tw_thin_events(struct tw_probe_event *events, size_t *count, uint64_t ticks, uint64_t *runs)
{
	tw_cleanup(free_thinner) struct thinner thinner = { .events = events,
							    .ticks = ticks,
							    .previous = NONE };
	for (size_t i = 0; i < *count; i++) {
		if (tw_event_from_program(&events[i])) {
			if (!add_event(&thinner, i))
				return false;
			thinner.previous = i;
		} else if (events[i].site == TW_EVENT_LOST) {
			thinner.stack.len = 0;
			thinner.previous = NONE;
		}
	}
	size_t kept = 0, next = 0;
	tw_vec_each(run, &thinner.runs) {
		if (run->last - run->first < SHORTEST_RUN)
			continue;
		while (next < run->first)
			events[kept++] = events[next++];
		kept = replace_run(events, kept, *run);
		next = run->last + 1;
		++*runs;
	}
	while (next < *count)
		events[kept++] = events[next++];
	*count = kept;
	return true;
}
