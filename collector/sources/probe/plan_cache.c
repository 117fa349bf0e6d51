#include "collector/sources/probe/plan_cache.h"

#include "collector/sources/probe/process/inspect.h"

static bool check_trigger(struct tw_prober *prober, const struct tw_plan *plan,
			  struct tw_error *err)
{
	const char *trigger = prober->session->options->trigger, *refusal = NULL;
	bool watched = false;
	tw_vec_each(function, &plan->functions) {
		if (function->watched && (plan->unpatchable || function->skip))
			refusal = plan->unpatchable ? plan->unpatchable
						    : tw_skip_text(function->skip);
		else
			watched |= function->watched;
	}
	prober->watching |= watched;
	if (refusal && !prober->watching)
		return tw_fail(err, TW_UNAVAILABLE,
			       "trigger on its caller or on a function that it calls",
			       "cannot time the calls of %s: %s", trigger, refusal);
	if (refusal)
		tw_note(prober->session->notes, "a version of %s cannot be timed: %s", trigger,
			refusal);
	if (plan->trigger_jumps_away)
		tw_note(prober->session->notes,
			"%s can end by a jump to code with no probes; if it was not called directly from its own file, it is timed only up to that jump",
			trigger);
	return true;
}

bool tw_prober_plan(struct tw_prober *prober, int32_t tid, const struct tw_module *module,
		    struct tw_plan **out, struct tw_error *err)
{
	*out = NULL;
	// Never patch the loader: it runs before probes are set up, and holds our breakpoint.
	if (!module->image || module->name[0] == '[' || module->is_loader)
		return true;
	tw_vec_each(known, &prober->plans)
		if ((*known)->image == module->image &&
		    !((*known)->moves_calls && tw_may_have_shadow_stack(tid))) {
			*out = *known;
			return true;
		}
	struct tw_plan *plan = calloc(1, sizeof(*plan));
	if (!plan || !tw_vec_push(&prober->plans, plan)) {
		free(plan);
		return tw_fail_memory(err);
	}
	*out = plan;
	if (!tw_plan_make(&prober->filter, module, prober->next_function,
			  !tw_may_have_shadow_stack(tid), plan))
		return tw_fail_memory(err);
	prober->next_function += plan->unpatchable ? 0 : plan->functions.len;
	// Breakpoints time a trigger in Go.
	if (!prober->filter.records && tw_image_is_go(module->image))
		return true;
	if (!check_trigger(prober, plan, err))
		return false;
	if (plan->unpatchable)
		tw_note(prober->session->notes, "%s gets no probes: %s", module->name,
			plan->unpatchable);
	return true;
}

struct tw_plan *tw_prober_plan_of(const struct tw_prober *prober, uint32_t number)
{
	size_t index = prober->plans.len - 1;
	while (prober->plans.items[index]->first > number)
		index--;
	return prober->plans.items[index];
}

void tw_prober_note_coverage(const struct tw_prober *prober)
{
	const struct tw_session *session = prober->session;
	for (size_t i = 0; i < session->options->only.len; i++)
		if (!prober->filter.only_used[i])
			tw_note(session->notes, "--only %s matched no function",
				session->options->only.items[i]);
	uint64_t chosen = 0, skipped = 0;
	bool notable = false;
	tw_vec_each(plan, &prober->plans)
		tw_vec_each(function, &(*plan)->functions) {
			chosen += function->address && !(*plan)->unpatchable;
			skipped += function->skip != TW_SKIP_NONE;
			// Every program has a few such, in the C library's start-up code.
			notable |= function->skip && function->skip != TW_SKIP_NO_BOUNDS;
		}
	if (notable)
		tw_note(session->notes,
			"%s of %s functions could not be probed safely; `tickwise probes --skipped` says why",
			tw_show_count(skipped).text, tw_show_count(chosen).text);
}
