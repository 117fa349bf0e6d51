#include "collector/sources/probe/drop.h"

#include "base/cleanup.h"
#include "base/tsc.h"
#include "collector/ptrace/tracee.h"
#include "collector/sources/probe/plan/unused.h"
#include "collector/sources/probe/plan_cache.h"
#include "collector/sources/probe/store.h"

#include <errno.h>

typedef TW_VEC(struct tw_patch_range) patch_ranges;

static bool is_trigger(const struct tw_plan *plan, const struct tw_planned_function *function,
		       const char *func)
{
	if (!func)
		return false;
	if (function->name)
		return !strcmp(function->name, func) || tw_name_matches(function->name, func);
	return tw_image_symbol_matches(plan->image,
				       tw_image_symbol_at(plan->image, function->address), func);
}

// Maps each symbol that has probes of its own to its index among the functions.
static bool index_symbols(const struct tw_plan *plan, struct tw_map *out)
{
	tw_vec_each(function, &plan->functions)
		if (function->address &&
		    !tw_map_set(out, tw_image_symbol_at(plan->image, function->address),
				function - plan->functions.items))
			return false;
	return true;
}

// The function that an exit jumps to, if that is known.
static struct tw_planned_function *tail_target(const struct tw_plan *plan,
					       const struct tw_map *symbols, const struct tw_op *op)
{
	if ((op->on_exit & TW_EVENT_KIND_MASK) != TW_EVENT_TAIL_CALL)
		return NULL;
	if (op->on_call)
		return tw_plan_function(plan, op->on_call);
	const uint64_t *index =
		tw_op_is_direct(op)
			? tw_map_find(symbols, tw_image_symbol_at(plan->image, op->target))
			: NULL;
	return index ? &plan->functions.items[*index] : NULL;
}

bool tw_plan_keep_triggers(struct tw_plan *plan, const struct tw_record_options *options)
{
	tw_cleanup(tw_map_free) struct tw_map symbols = { 0 };
	if (!index_symbols(plan, &symbols))
		return false;
	tw_vec_each(function, &plan->functions)
		function->kept = is_trigger(plan, function, tw_followed_function(options)) ||
				 is_trigger(plan, function, options->trigger_entry);
	for (bool grew = true; grew;) {
		grew = false;
		tw_vec_each(op, &plan->ops) {
			if (op->on_exit & TW_EVENT_WATCHED)
				tw_plan_function(plan, op->on_exit)->kept = true;
			if (!op->on_exit || !tw_plan_function(plan, op->on_exit)->kept)
				continue;
			struct tw_planned_function *target = tail_target(plan, &symbols, op);
			if (target && !target->kept)
				grew = target->kept = true;
		}
	}
	return true;
}

// The patches that the stubs of one installation still lack.
struct silencer {
	const struct tw_installation *installation;
	uint8_t *stubs; // as they are in the process
	struct tw_map symbols;
	struct tw_code_change *change;
};

static void silencer_free(struct silencer *silencer)
{
	free(silencer->stubs);
	tw_map_free(&silencer->symbols);
}

// Bytes that are not the original ones have been patched before, or hold a breakpoint.
static bool add_patch(struct silencer *silencer, struct tw_patch patch)
{
	if (memcmp(silencer->stubs + patch.address, patch.original, patch.len) != 0)
		return true;
	patch.address += silencer->installation->stubs;
	return tw_vec_push(&silencer->change->patches, patch);
}

static bool silence_op(struct silencer *silencer, const struct tw_op *op)
{
	const struct tw_plan *plan = silencer->installation->plan;
	if (tw_plan_site_dropped(plan, op->on_arrival) &&
	    !add_patch(silencer, tw_code_skip_probe(op->stub, !op->moved)))
		return false;
	const struct tw_planned_function *target = tail_target(plan, &silencer->symbols, op);
	if (tw_plan_site_dropped(plan, op->on_exit)) {
		if (!add_patch(silencer, tw_code_skip_probe(op->stub_action, false)))
			return false;
	} else if (target && target->dropped) {
		// It must record a return now, or the next call would be taken for its target.
		uint32_t site = op->on_exit ^ TW_EVENT_TAIL_CALL ^ TW_EVENT_RETURN;
		if (!add_patch(silencer, tw_code_change_site(op->stub_action, op->on_exit, site)))
			return false;
	}
	uint32_t call_probe = op->stub_action + (op->on_exit ? TW_PROBE_BYTES : 0);
	return !tw_plan_site_dropped(plan, op->on_call) ||
	       add_patch(silencer, tw_code_skip_probe(call_probe, false));
}

static bool add_silencing(const struct tw_process *process,
			  const struct tw_installation *installation, struct tw_code_change *change,
			  struct tw_error *err)
{
	const struct tw_plan *plan = installation->plan;
	tw_cleanup(silencer_free) struct silencer silencer = { installation,
							       malloc(plan->stub_bytes),
							       .change = change };
	if (!silencer.stubs || !index_symbols(plan, &silencer.symbols))
		return tw_fail_memory(err);
	if (!tw_tracee_read(process, installation->stubs, silencer.stubs, plan->stub_bytes, err))
		return false;
	tw_vec_each(op, &plan->ops)
		if (!silence_op(&silencer, op))
			return tw_fail_memory(err);
	return true;
}

// Sets `tsc` to the end of the pause, or to 0 if there was nothing to do.
static bool silence(struct tw_prober *prober, struct tw_process *process, uint64_t *tsc,
		    struct tw_error *err)
{
	const struct tw_probed_process *probed = tw_prober_data(prober, process);
	struct tw_code_change change = { 0 };
	bool ok = true;
	*tsc = 0;
	tw_vec_each(installation, &probed->installations)
		ok = ok && (!installation->plan->has_dropped ||
			    add_silencing(process, installation, &change, err));
	ok = ok && (!change.patches.len ||
		    tw_tracee_change_code(&prober->session->tracee, process, &change, tsc, err));
	tw_vec_free(&change.patches);
	return ok;
}

static bool holds_breakpoint(const struct tw_process *process,
			     const struct tw_installation *installation, const struct tw_op *op)
{
	tw_vec_each(breakpoint, &process->breakpoints)
		if (breakpoint->origin - installation->bias - op->address < op->len)
			return true;
	return false;
}

static bool add_range(patch_ranges *ranges, uint64_t address)
{
	return tw_vec_push(ranges, (struct tw_patch_range){ address, address + 1 });
}

// Adds nothing if a breakpoint has come to lie in those patches since they were marked.
static bool add_unused(const struct tw_process *process, const struct tw_installation *installation,
		       patch_ranges *ranges)
{
	size_t before = ranges->len;
	tw_vec_each(op, &installation->plan->ops) {
		if (!op->unused)
			continue;
		if (holds_breakpoint(process, installation, op)) {
			ranges->len = before;
			return true;
		}
		uint64_t address = op->address + installation->bias;
		if (((op->jump_len || op->redirected) && !add_range(ranges, address)) ||
		    (op->jump_len == TW_SHORT_JUMP_BYTES &&
		     !add_range(ranges, address + op->island)))
			return false;
	}
	return true;
}

static bool restore_code(struct tw_prober *prober, struct tw_process *process, struct tw_error *err)
{
	const struct tw_probed_process *probed = tw_prober_data(prober, process);
	tw_cleanup(tw_vec_free) patch_ranges ranges = { 0 };
	tw_vec_each(installation, &probed->installations)
		if (!add_unused(process, installation, &ranges))
			return tw_fail_memory(err);
	tw_vec_sort(&ranges, tw_compare_addresses);
	return !ranges.len || tw_tracee_revert_code(&prober->session->tracee, process, ranges.items,
						    ranges.len, err);
}

// Whether there are no stubs to change. A process may exit or exec at any moment.
static bool is_unreachable(const struct tw_prober *prober, struct tw_process *process)
{
	const struct tw_probed_process *probed = tw_prober_data(prober, process);
	struct tw_error ignored;
	uint8_t byte;
	return !probed || !probed->installations.len ||
	       !tw_tracee_read(process, probed->installations.items->stubs, &byte, 1, &ignored) ||
	       !process->threads_alive;
}

// Lowers `first_tsc`, unless it is null, to the time when the probes fell silent.
static bool apply_drops(struct tw_prober *prober, struct tw_process *process, uint64_t *first_tsc,
			struct tw_error *err)
{
	if (is_unreachable(prober, process))
		return true;
	uint64_t tsc;
	bool ok =
		silence(prober, process, &tsc, err) && (!tsc || restore_code(prober, process, err));
	if (!ok &&
	    (err->code == TW_NO_MEMORY || (errno != ESRCH && !is_unreachable(prober, process))))
		return false;
	if (tsc && first_tsc)
		*first_tsc = TW_MIN(*first_tsc, tsc);
	return true;
}

bool tw_prober_repeat_drops(struct tw_prober *prober, struct tw_process *process,
			    struct tw_error *err)
{
	return !prober->overhead.dropped || apply_drops(prober, process, NULL, err);
}

struct pin_search {
	const struct tw_prober *prober;
	const struct tw_plan *plan;
};

// A breakpoint on a moved instruction is in its stub, which must stay in use.
static bool is_pinned(void *context, const struct tw_op *op)
{
	const struct pin_search *search = context;
	tw_vec_each(process, &search->prober->session->tracee.processes) {
		const struct tw_probed_process *probed = tw_prober_data(search->prober, *process);
		if (!probed)
			continue;
		tw_vec_each(installation, &probed->installations)
			if (installation->plan == search->plan &&
			    holds_breakpoint(*process, installation, op))
				return true;
	}
	return false;
}

static bool mark_dropped(struct tw_prober *prober, tw_function_numbers *numbers, size_t index)
{
	struct tw_plan *plan = tw_prober_plan_of(prober, numbers->items[index]);
	struct tw_planned_function *chosen =
		&plan->functions.items[numbers->items[index] - plan->first];
	plan->has_dropped = chosen->dropped = true;
	if (!chosen->address || !chosen->name)
		return true;
	tw_vec_each(marker, &plan->functions) {
		if (marker->dropped || !marker->address || !marker->name ||
		    strcmp(marker->name, chosen->name) != 0)
			continue;
		marker->dropped = true;
		if (!tw_vec_push(numbers, plan->first + (marker - plan->functions.items)))
			return false;
	}
	return true;
}

bool tw_prober_drop(struct tw_prober *prober, tw_function_numbers *numbers, struct tw_error *err)
{
	for (size_t i = 0, count = numbers->len; i < count; i++)
		if (!mark_dropped(prober, numbers, i))
			return tw_fail_memory(err);
	tw_vec_each(plan, &prober->plans)
		if ((*plan)->has_dropped &&
		    !tw_plan_mark_unused(*plan, is_pinned, &(struct pin_search){ prober, *plan }))
			return tw_fail_memory(err);
	uint64_t tsc = UINT64_MAX, began = tw_rdtsc();
	bool ok = true;
	tw_vec_each(process, &prober->session->tracee.processes)
		ok = ok && apply_drops(prober, *process, &tsc, err);
	// Even after a failure, some probes may be silent.
	return tw_prober_write_drop(prober, tsc == UINT64_MAX ? began : tsc, numbers->items,
				    numbers->len, err) &&
	       ok;
}
