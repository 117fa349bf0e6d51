#include "output/commands/sentences.h"

#include "base/buffer.h"
#include "output/commands/outside.h"

#include <math.h>
#include <string.h>

// After the first cause, the summary has only those with this share of the extra time.
#define NOTABLE_SHARE 0.2

struct sentence_writer {
	const struct tw_explanation *found;
	struct tw_timeline *timeline;
	struct tw_functions *functions;
	struct tw_short_names *names;
	enum tw_unit unit;
	struct tw_buffer text; // the sentence so far; a failed allocation is remembered here
};

#define SAY(...) tw_buffer_format(&writer->text, __VA_ARGS__)
#define NAME(function) tw_short_name(writer->names, tw_function_name(writer->functions, function))
#define TIME(time) tw_show_time(time, writer->unit).text
#define COUNT(count) tw_show_count(count).text
#define AT_LEAST(partial) ((partial) ? "at least " : "")

const char *tw_cause_name(enum tw_cause_kind kind)
{
	static const char *const names[] = {
		[TW_CAUSE_NEW_CALLEE] = "new-callee",   [TW_CAUSE_MORE_CALLS] = "more-calls",
		[TW_CAUSE_MORE_WORK] = "more-work",     [TW_CAUSE_STALL] = "stall",
		[TW_CAUSE_SELF_TIME] = "own-time",      [TW_CAUSE_KERNEL] = "kernel",
		[TW_CAUSE_OFF_CPU] = "off-cpu",         [TW_CAUSE_GAP] = "gap",
		[TW_CAUSE_PAGE_FAULTS] = "page-faults",
	};
	return names[kind];
}

// Moves the text so far, if any was written, to the end of a list.
static void end_sentence(struct sentence_writer *writer, tw_sentence_list *list)
{
	struct tw_buffer *text = &writer->text;
	if (text->data && !text->failed && tw_vec_push(list, (char *)text->data))
		*text = (struct tw_buffer){ 0 };
	text->failed |= text->data != NULL;
}

static const char *off_cpu_words(const struct tw_cause *cause)
{
	return cause->is_hold ? "held by tickwise" : "off CPU";
}

static void say_new_callee(struct sentence_writer *writer, const struct tw_cause *cause)
{
	if (cause->is_handler)
		SAY("the signal handler %s interrupted %s", NAME(cause->subject),
		    NAME(cause->caller));
	else
		SAY("%s called %s", NAME(cause->caller), NAME(cause->subject));
	if (cause->calls > 1)
		SAY(" %s%s times", AT_LEAST(cause->partial), COUNT(cause->calls));
	if (cause->line.file && !cause->is_handler)
		SAY(" at %s:%u", basename(cause->line.file), cause->line.line);
	if (!cause->is_handler)
		SAY(", which typical calls do not");
	if (cause->kind == TW_CAUSE_OFF_CPU) {
		SAY("; it was %s for %s, in %s", off_cpu_words(cause), TIME(cause->time),
		    NAME(cause->function));
		tw_say_wait(&writer->text, cause);
	} else if (cause->kind == TW_CAUSE_KERNEL) {
		SAY("; it was in the kernel for %s, from %s", TIME(cause->time),
		    NAME(cause->function));
		tw_say_wait(&writer->text, cause);
	} else if (cause->kind == TW_CAUSE_PAGE_FAULTS) {
		SAY("; %s spent %s, with ", NAME(cause->function), TIME(cause->time));
		tw_say_fault_count(&writer->text, cause);
	} else if (cause->without_waits) {
		SAY("; apart from its long waits, it took %s", TIME(cause->time));
	}
	if (cause->kind == TW_CAUSE_NEW_CALLEE && cause->hottest)
		SAY("; most of that time is in %s", NAME(cause->hottest));
}

static void say_page_faults(struct sentence_writer *writer, const struct tw_cause *cause)
{
	SAY("%s spent %s, with ", NAME(cause->function), TIME(cause->time));
	tw_say_fault_count(&writer->text, cause);
	if (writer->found->typical.track)
		SAY(" instead of %s", tw_show_mean_count(tw_cause_faults(cause).typical).text);
}

static void say_more_work(struct sentence_writer *writer, const struct tw_cause *cause)
{
	SAY("%s ran %s%s instructions instead of %s", NAME(cause->subject),
	    AT_LEAST(cause->partial), COUNT(cause->instructions),
	    tw_show_mean_count(cause->typical_instructions).text);
	if (!cause->site)
		return;
	tw_say_place(&writer->text, writer->names, ": the loop at ", &cause->site->place);
	SAY(" went round %s%s times instead of %s", AT_LEAST(cause->partial),
	    COUNT(cause->site->loops), COUNT(cause->site->typical_loops));
}

static void say_stall(struct sentence_writer *writer, const struct tw_cause *cause)
{
	SAY("%s stalled: its %s%s instructions took %s, against %s for the usual %s",
	    NAME(cause->subject), COUNT(cause->instructions), cause->partial ? " traced" : "",
	    TIME(cause->time), TIME(cause->typical_time),
	    tw_show_mean_count(cause->typical_instructions).text);
	if (cause->site)
		tw_say_place(&writer->text, writer->names, ", mostly near ", &cause->site->place);
	if (cause->ambiguous)
		SAY("; or just across a call from there, which the trace cannot tell apart");
}

static void say_time_spent(struct sentence_writer *writer, const struct tw_cause *cause)
{
	const char *where = cause->kind == TW_CAUSE_SELF_TIME ? "in its own code"
			    : cause->kind == TW_CAUSE_KERNEL  ? "in the kernel"
			    : cause->kind == TW_CAUSE_GAP     ? "where the trace is lost"
							      : off_cpu_words(cause);
	SAY("%s spent %s %s", NAME(cause->function), TIME(cause->time), where);
	tw_say_wait(&writer->text, cause);
	if (cause->typical_time)
		SAY("%s instead of %s", *tw_show_wait(cause->wait).text ? "," : "",
		    TIME(cause->typical_time));
	else if (writer->found->typical.track)
		SAY(", which typical calls do not");
}

static void say_cause(struct sentence_writer *writer, const struct tw_cause *cause)
{
	if (cause->kind == TW_CAUSE_MORE_CALLS)
		SAY("%s was called %s%s time%s instead of %s", NAME(cause->subject),
		    AT_LEAST(cause->partial), COUNT(cause->calls), cause->calls == 1 ? "" : "s",
		    tw_show_mean_count(cause->typical_calls).text);
	else if (cause->with_callees)
		say_new_callee(writer, cause);
	else if (cause->kind == TW_CAUSE_PAGE_FAULTS)
		say_page_faults(writer, cause);
	else if (cause->kind == TW_CAUSE_MORE_WORK)
		say_more_work(writer, cause);
	else if (cause->kind == TW_CAUSE_STALL)
		say_stall(writer, cause);
	else
		say_time_spent(writer, cause);
	SAY(".");
	tw_say_outside(&writer->text, writer->names, writer->timeline, cause);
}

static void say_duration(struct sentence_writer *writer, const struct tw_explanation *found)
{
	tw_time slow = tw_call_time(&found->slow), typical = tw_call_time(&found->typical);
	bool timed = tw_call_is_timed(&found->slow);
	SAY("This call of %s took %s%s%s", NAME(found->slow.span.function), AT_LEAST(!timed),
	    TIME(slow), found->on_cpu ? " on the CPU" : "");
	if (!found->typical.track)
		SAY("; the trace has no other whole call to compare it with.");
	else if (!found->slower && !timed)
		SAY("; the trace holds too little of it to compare with a typical call's %s.",
		    TIME(typical));
	else if (!found->slower)
		SAY(", which is no longer than a typical call's %s.", TIME(typical));
	else if (found->slowdown >= 10)
		SAY(", %s%s times a typical call's %s.", AT_LEAST(!timed),
		    COUNT(llround(found->slowdown)), TIME(typical));
	else if (found->slowdown >= 2)
		SAY(", %s%.1f times a typical call's %s.", AT_LEAST(!timed), found->slowdown,
		    TIME(typical));
	else
		SAY(", %s%s more than a typical call's %s.", AT_LEAST(!timed), TIME(slow - typical),
		    TIME(typical));
}

// What the trace lacks at the ends of the slow call.
static void say_missing_part(struct sentence_writer *writer, const struct tw_explanation *found)
{
	const struct tw_call *slow = &found->slow;
	uint32_t cut = slow->span.flags & TW_SPAN_CUT;
	if (found->unseen)
		SAY("The trace holds only %s%s of it, so the other %s is booked to no cause",
		    cut == TW_SPAN_CUT_START ? "the last " : "", TIME(tw_call_traced_time(slow)),
		    TIME(found->unseen));
	else if (cut)
		SAY("The trace lacks its %s", cut == TW_SPAN_CUT       ? "start and its end"
					      : cut == TW_SPAN_CUT_END ? "end"
								       : "start");
	else if (slow->recorded)
		SAY("That is the trigger's own timing. The trace shows %s, as its gaps hide an earlier call or tickwise's own time, and the causes include that",
		    TIME(tw_call_traced_time(slow)));
	else
		return;
	SAY("%s.", found->wrapped ? "; a larger --buffer keeps more" : "");
}

static void say_gaps(struct sentence_writer *writer, const struct tw_explanation *found)
{
	if (!(found->slow.span.flags & TW_SPAN_HAS_GAP))
		return;
	if (found->in_gaps)
		SAY("%s of it lies in gaps of the trace", TIME(found->in_gaps));
	else
		SAY("It spans a gap in the trace");
	SAY(", so its counts are lower bounds.");
	if (tw_call_is_uncertain(&found->slow))
		SAY(" It is uncertain: one call may have returned in a gap, and the next begun.");
}

static void say_branch(struct sentence_writer *writer, const char *lead,
		       const struct tw_addr_location *place)
{
	tw_say_place(&writer->text, writer->names, lead, place);
	if (place->line.file && place->function)
		SAY(", in %s", tw_short_name(writer->names, place->function));
	SAY(".");
}

bool tw_sentences_build(struct tw_timeline *timeline, struct tw_short_names *names,
			const struct tw_explanation *found, struct tw_sentences *out,
			struct tw_error *err)
{
	static const char *const caveats[] = {
		[TW_CAVEAT_UNCERTAINTY] = "The difference is within the clock's uncertainty.",
		[TW_CAVEAT_NO_BRANCHES] =
			"Probes cannot tell a longer loop from a stall or an interrupt; the source pt can, and step shows the loops.",
		[TW_CAVEAT_NO_SYSCALLS] =
			"That time is in a library, and may be a system call. Probes see those only through tracepoints: record as root, with tracefs mounted, or use the source pt.",
		[TW_CAVEAT_PREEMPTED] =
			"--on-cpu leaves preemptions out, both here and when recording with --slowest.",
	};
	struct sentence_writer *writer =
		&(struct sentence_writer){ found, timeline, tw_timeline_functions(timeline), names,
					   .unit = tw_timeline_unit(timeline) };
	say_duration(writer, found);
	end_sentence(writer, &out->summary);
	say_missing_part(writer, found);
	end_sentence(writer, &out->summary);
	tw_vec_each(cause, &found->causes) {
		say_cause(writer, cause);
		end_sentence(writer, &out->causes);
		SAY("%s%s", NAME(found->slow.span.function), cause->frames_omitted ? " > ..." : "");
		for (size_t i = cause->frame_count; i--;)
			SAY(" > %s", NAME(cause->frames[i]));
		SAY("%s", cause->kernel.count ? " > " : "");
		tw_say_kernel_path(&writer->text, names, writer->functions, &cause->kernel);
		end_sentence(writer, &out->paths);
		if (cause != found->causes.items && cause->share < NOTABLE_SHARE)
			continue;
		SAY("%.0f%% of the %stime: ", 100 * cause->share,
		    found->typical.track ? "extra " : "");
		say_cause(writer, cause);
		end_sentence(writer, &out->summary);
	}
	bool omits_kernel = tw_timeline_recording(timeline)->kernel &&
			    !tw_function_is_kernel(writer->functions, found->slow.span.function);
	if (found->divergence.same)
		SAY("It took the same path as the typical call, branch for branch%s.",
		    omits_kernel ? ", outside the kernel" : "");
	if (found->divergence.diverged)
		say_branch(writer, "The paths first part at ", &found->divergence.first);
	if (found->later_turn && found->divergence.diverged)
		say_branch(writer, " The turn that matters is at ", &found->causes.items->turn);
	else if (found->later_turn)
		say_branch(writer, "It turned off the typical path at ",
			   &found->causes.items->turn);
	end_sentence(writer, &out->summary);
	if (found->holds.held) {
		SAY("This call's time ");
		tw_say_holds(&writer->text, found->holds);
		SAY(".");
	}
	end_sentence(writer, &out->summary);
	say_gaps(writer, found);
	end_sentence(writer, &out->summary);
	if (found->caveat)
		SAY("%s", caveats[found->caveat]);
	end_sentence(writer, &out->summary);
	bool failed = writer->text.failed;
	tw_buffer_free(&writer->text);
	return !failed || tw_fail_memory(err);
}

static void free_list(tw_sentence_list *list)
{
	tw_vec_each(sentence, list)
		free(*sentence);
	tw_vec_free(list);
}

void tw_sentences_free(struct tw_sentences *sentences)
{
	free_list(&sentences->summary);
	free_list(&sentences->causes);
	free_list(&sentences->paths);
}
