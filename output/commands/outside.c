#include "output/commands/outside.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define SAY(...) tw_buffer_format(text, __VA_ARGS__)
#define NAME(function) tw_short_name(names, tw_function_name(functions, function))
#define TIME(time) tw_show_time(time, TW_UNIT_NS).text
#define COUNT(count) tw_show_count(count).text

// A thread's own waits are mentioned if they are more than the cause's time divided by this.
#define NOTABLE_PART 5

void tw_say_place(struct tw_buffer *text, struct tw_short_names *names, const char *lead,
		  const struct tw_addr_location *place)
{
	if (place->line.file)
		SAY("%s%s:%u", lead, basename(place->line.file), place->line.line);
	else if (place->function)
		SAY("%s%s+%#" PRIx64, lead, tw_short_name(names, place->function), place->offset);
	else
		SAY("%s%#" PRIx64, lead, place->address);
}

struct tw_shown tw_show_mean_count(double count)
{
	struct tw_shown shown = tw_show_count(llround(count));
	if (count < 10 && fabs(count - round(count)) > count / 20)
		snprintf(shown.text, sizeof(shown.text), "%.2g", count);
	return shown;
}

const char *tw_memory_name(const struct tw_cause_samples *faults)
{
	return faults->memory && !*faults->memory ? "anonymous memory" : faults->memory;
}

void tw_say_wait(struct tw_buffer *text, const struct tw_cause *cause)
{
	struct tw_wait wait = cause->wait;
	const char *lead = wait.preempted || wait.blocked ? " in" : ", in";
	if (wait.preempted || wait.blocked)
		SAY(", %s", tw_show_wait(wait).text);
	if (wait.syscall != TW_NO_SYSCALL)
		SAY("%s the system call %s", lead, tw_syscall_name(wait.syscall).text);
	else if (wait.in_fault)
		SAY("%s a page fault", lead);
}

void tw_say_holds(struct tw_buffer *text, struct tw_call_holds holds)
{
	SAY("includes %s for which tickwise held the thread", TIME(holds.held));
	if (holds.without)
		SAY("; the trigger left that out, and timed the call at %s", TIME(holds.without));
}

void tw_say_fault_count(struct tw_buffer *text, const struct tw_cause *cause)
{
	uint64_t count = tw_cause_faults(cause).count;
	SAY("%s%s page fault%s", cause->samples_partial ? "at least " : "", COUNT(count),
	    count == 1 ? "" : "s");
}

void tw_say_kernel_path(struct tw_buffer *text, struct tw_short_names *names,
			struct tw_functions *functions, const struct tw_kernel_path *path)
{
	SAY("%s", path->omits_callers ? "... > " : "");
	for (uint32_t i = path->count; i--;)
		SAY("%s%s", NAME(path->frames[i]), i ? " > " : "");
}

static void say_code(struct tw_buffer *text, struct tw_short_names *names,
		     const struct tw_cause_samples *samples)
{
	if (!samples->code.function)
		return;
	if (samples->in_code == samples->count)
		SAY(samples->count == 1 ? "," : ", all");
	else
		SAY(", %.0f%% of them", 100.0 * (double)samples->in_code / (double)samples->count);
	tw_say_place(text, names, " at ", &samples->code);
	if (samples->code.line.file)
		SAY(" in %s", tw_short_name(names, samples->code.function));
}

static void say_faults(struct tw_buffer *text, struct tw_short_names *names,
		       const struct tw_cause *cause)
{
	const struct tw_cause_samples *faults = &cause->samples[TW_PAGE_FAULTS];
	SAY(" The kernel took %s to handle ", TIME(faults->handler_time));
	if (cause->kind == TW_CAUSE_PAGE_FAULTS)
		SAY(faults->count == 1 ? "it" : "them");
	else
		tw_say_fault_count(text, cause);
	say_code(text, names, faults);
	if (faults->in_memory == faults->count)
		SAY(faults->count == 1 ? "; it hit " : "; they hit ");
	else
		SAY("; %s hit ", COUNT(faults->in_memory));
	if (faults->memory)
		SAY("%s at ", tw_memory_name(faults));
	SAY("%#" PRIx64, faults->lowest);
	if (faults->highest > faults->lowest)
		SAY(" to %#" PRIx64, faults->highest);
	SAY(".");
}

static void say_samples(struct tw_buffer *text, struct tw_short_names *names,
			const struct tw_cause *cause, const struct tw_sampled_event *event,
			const struct tw_cause_samples *samples)
{
	SAY(" It had %s%s%s %s", cause->samples_partial ? "at least " : "",
	    event->period > 1 ? "about " : "", COUNT(samples->count), event->name);
	if (event->period > 1)
		SAY(" (%s sample%s)", COUNT(samples->count / event->period),
		    samples->count == event->period ? "" : "s");
	if (cause->typical_time)
		SAY(" instead of %s", tw_show_mean_count(samples->typical).text);
	say_code(text, names, samples);
	SAY(".");
}

static void say_activity(struct tw_buffer *text, struct tw_short_names *names,
			 struct tw_functions *functions, const struct tw_cause *cause)
{
	const struct tw_other_thread *other = &cause->other;
	if (!other->frame_count) {
		if (other->thread)
			SAY(", whose calls of that time are not in the recording");
		return;
	}
	SAY(", which was in %s", NAME(other->function));
	for (uint32_t i = 0; other->frame_count > 1 && i < other->frame_count; i++)
		SAY("%s%s", i ? " > " : " (", NAME(other->frames[i]));
	SAY("%s for most of that time", other->frame_count > 1 ? ")" : "");
	if (cause->wait.blocked && other->off_cpu > cause->time / NOTABLE_PART)
		SAY(", and was itself off CPU for %s", TIME(other->off_cpu));
}

static void say_other_thread(struct tw_buffer *text, struct tw_short_names *names,
			     struct tw_functions *functions, const struct tw_cause *cause)
{
	const struct tw_other_thread *other = &cause->other;
	if (cause->wait.preempted)
		SAY(" The CPU %swent to", other->inferred ? "likely " : "");
	else
		SAY(" It was %swoken by", other->inferred ? "likely " : "");
	if (other->via_tid)
		SAY(" thread %d, which was queued behind", other->via_tid);
	SAY(" thread %d (%s)", other->tid, other->name);
	say_activity(text, names, functions, cause);
	SAY(".");
	if (other->delay > cause->time / NOTABLE_PART)
		SAY(" Once woken, it waited %s for a CPU.", TIME(other->delay));
}

void tw_say_outside(struct tw_buffer *text, struct tw_short_names *names,
		    struct tw_timeline *timeline, const struct tw_cause *cause)
{
	const struct tw_sampling *sampling = &tw_timeline_recording(timeline)->setup.sampling;
	const struct tw_cause_samples *faults = &cause->samples[TW_PAGE_FAULTS];
	bool notable = !cause->without_waits && faults->handler_time > cause->extra / 10;
	if (cause->kernel.count) {
		SAY(cause->kind == TW_CAUSE_OFF_CPU ? " It left the CPU in "
		    : cause->typical_time           ? " Most of the difference is in "
						    : " Most of that time is in ");
		tw_say_kernel_path(text, names, tw_timeline_functions(timeline), &cause->kernel);
		SAY(".");
	}
	if (faults->count && (cause->kind == TW_CAUSE_PAGE_FAULTS || notable))
		say_faults(text, names, cause);
	for (uint32_t event = TW_PAGE_FAULTS + 1; event < sampling->count; event++)
		if (cause->samples[event].count)
			say_samples(text, names, cause, &sampling->events[event],
				    &cause->samples[event]);
	if (cause->other.tid)
		say_other_thread(text, names, tw_timeline_functions(timeline), cause);
}
