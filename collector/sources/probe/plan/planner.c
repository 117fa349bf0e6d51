// plan.c: gives each chosen function of an image its probes, or its reason. See plan.h.
#include "collector/sources/probe/plan/plan.h"

#include "base/cleanup.h"
#include "collector/sources/probe/analysis/elf.h"
#include "collector/sources/probe/plan/call_sites.h"
#include "collector/sources/probe/plan/layout.h"
#include "image/elf/unwind.h"

#include <string.h>

enum { MAX_DROPPED_RETURNS = 8 };

// What is wanted of a symbol. Without a function, only its calls into other files are.
struct task {
	uint32_t function;
	bool called;     // it gets a probe at its entry too
	bool ends_watch; // the latency trigger's call may end at one of its exits
	bool done, probed;
};

struct planner {
	struct tw_plan *plan;
	bool records, may_move_calls;
	bool expects_unwind_table;
	const struct tw_symbol *symbols;
	uint32_t symbol_count;
	struct task *tasks;
	TW_VEC(uint32_t) queue;
	struct tw_references references;
	struct tw_callers callers;
	tw_ops ops;
};

static struct tw_planned_function *function_of(const struct planner *planner, uint32_t symbol)
{
	return &planner->plan->functions
			.items[planner->tasks[symbol].function - planner->plan->first];
}

static bool add_function(struct planner *planner, uint32_t symbol, bool watched)
{
	struct tw_plan *plan = planner->plan;
	bool begins;
	const char *zone = tw_zone_of(planner->symbols[symbol].name, &begins);
	planner->tasks[symbol] =
		(struct task){ plan->first + plan->functions.len, true, watched, false, false };
	struct tw_planned_function function = { .address = planner->symbols[symbol].address,
						.watched = watched };
	if (!tw_vec_push(&plan->functions, function))
		return false;
	return !zone || (tw_vec_last(&plan->functions)->name = strdup(zone));
}

static void add_own_probes(struct planner *planner, uint32_t symbol)
{
	const struct task *task = &planner->tasks[symbol];
	struct tw_op *entry = planner->ops.items;
	uint32_t watched = function_of(planner, symbol)->watched ? TW_EVENT_WATCHED : 0;
	bool begins;
	if (tw_zone_of(planner->symbols[symbol].name, &begins)) {
		enum tw_event_kind kind = begins ? TW_EVENT_ZONE_BEGIN : TW_EVENT_ZONE_END;
		entry->on_arrival = tw_site(task->function, kind) | watched;
		return;
	}
	if (task->called && (planner->records || watched))
		entry->on_arrival = tw_site(task->function, TW_EVENT_ENTRY) | watched;
	tw_vec_each(op, &planner->ops) {
		enum tw_event_kind kind =
			op->kind == TW_OP_RETURN ? TW_EVENT_RETURN : TW_EVENT_TAIL_CALL;
		if (op->leaves)
			op->on_leaving = tw_site(task->function, kind) |
					 (task->ends_watch ? TW_EVENT_WATCHED : 0);
	}
}

// Calls into other files are given up before the function itself is.
static bool lay_out(struct planner *planner, uint32_t symbol, bool own, bool calls, bool *fits,
		    struct tw_error *err)
{
	tw_vec_each(op, &planner->ops)
		op->on_arrival = op->on_leaving = op->on_calling = 0;
	if (own)
		add_own_probes(planner, symbol);
	*fits = false;
	if (calls && !tw_callers_probe(&planner->callers, &planner->ops) && !own)
		return true;
	uint32_t stuck;
	int dropped = 0;
	do {
		if (!tw_layout(&planner->ops, planner->may_move_calls, &stuck, err))
			return false;
	} while (stuck != TW_NO_OP && dropped++ < MAX_DROPPED_RETURNS &&
		 tw_callers_drop_return(&planner->ops, stuck));
	*fits = stuck == TW_NO_OP;
	return true;
}

static bool keep_ops(struct planner *planner, const struct tw_symbol *symbol)
{
	struct tw_plan *plan = planner->plan;
	size_t before = plan->ops.len;
	tw_vec_each(op, &planner->ops)
		if ((op->moved || op->redirected) && !tw_vec_push(&plan->ops, *op))
			return false;
	struct tw_planned_symbol planned = { symbol->address, symbol->size };
	return plan->ops.len == before || tw_vec_push(&plan->symbols, planned);
}

// A function's exits may lie in its cold parts, and the trigger's in the functions that it jumps
// to.
static bool follow_jumps(struct planner *planner, uint32_t from)
{
	struct task own = planner->tasks[from];
	tw_vec_each(op, &planner->ops) {
		if (!tw_op_is_direct(op) || tw_op_is_call(op) || op->target_index != TW_NO_OP)
			continue;
		uint32_t to = tw_image_symbol_at(planner->plan->image, op->target);
		if (to == TW_NO_SYMBOL || planner->tasks[to].done ||
		    planner->symbols[to].kind == TW_SYMBOL_PLT)
			continue;
		struct task *task = &planner->tasks[to];
		if (!tw_symbol_is_called(planner->plan->image, &planner->symbols[to]))
			task->function = task->function ? task->function : own.function;
		else if (!own.ends_watch)
			continue;
		else if (!task->function && !add_function(planner, to, false))
			return false;
		task->ends_watch |= own.ends_watch;
		if (!tw_vec_push(&planner->queue, to))
			return false;
	}
	return true;
}

static enum tw_skip screen(const struct planner *planner, const struct tw_symbol *symbol)
{
	struct tw_image *image = planner->plan->image;
	if (tw_image_is_signal_return(image, symbol->address))
		return TW_SKIP_NOT_CALLED;
	bool is_marker = strstr(symbol->name, "tickwise_") == symbol->name;
	if (planner->expects_unwind_table && !symbol->guessed && !is_marker &&
	    tw_image_frame_size(image, symbol->address) == TW_FRAME_UNKNOWN)
		return TW_SKIP_NO_UNWIND_TABLE;
	return TW_SKIP_NONE;
}

static bool plan_symbol(struct planner *planner, uint32_t index, struct tw_error *err)
{
	const struct tw_symbol *symbol = &planner->symbols[index];
	struct task *task = &planner->tasks[index];
	bool calls = planner->callers.imports.len || planner->callers.returns.len;
	if (task->done || (!task->function && !calls) || symbol->kind == TW_SYMBOL_PLT)
		return true;
	task->done = true;
	enum tw_skip skip = screen(planner, symbol);
	if (!skip && !tw_body_read(planner->plan->image, &planner->references, symbol,
				   &planner->ops, &skip, err))
		return false;
	bool fits = false;
	if (!skip && task->function) {
		if (!lay_out(planner, index, true, calls, &fits, err) ||
		    (!fits && calls && !lay_out(planner, index, true, false, &fits, err)))
			return false;
		task->probed = fits;
	}
	if (!skip && !fits && calls && !lay_out(planner, index, false, true, &fits, err))
		return false;
	if (task->called && !task->probed)
		function_of(planner, index)->skip = skip ? skip : TW_SKIP_NO_ROOM;
	if ((fits && !keep_ops(planner, symbol)) || (task->probed && !follow_jumps(planner, index)))
		return tw_fail_memory(err);
	return true;
}

enum pass { THE_TRIGGER, FUNCTIONS, THE_REST };

static bool plan_symbols(struct planner *planner, enum pass pass, struct tw_error *err)
{
	for (uint32_t i = 0; i < planner->symbol_count; i++) {
		const struct task *task = &planner->tasks[i];
		if ((pass == THE_TRIGGER && !task->ends_watch) ||
		    (pass == FUNCTIONS && !task->called))
			continue;
		if (!plan_symbol(planner, i, err))
			return false;
		while (planner->queue.len)
			if (!plan_symbol(planner, planner->queue.items[--planner->queue.len], err))
				return false;
	}
	return true;
}

// The task of the function that a tail call leads to, if that is known and has probes.
static const struct task *probed_target(const struct planner *planner, const struct tw_op *op)
{
	if (!tw_op_is_direct(op))
		return NULL;
	const struct task *task =
		&planner->tasks[tw_image_symbol_at(planner->plan->image, op->target)];
	return task->probed ? task : NULL;
}

// If the trigger can jump to code with no probes, its callers tell when it has ended.
static bool watch_returns(struct planner *planner, struct tw_error *err)
{
	struct tw_plan *plan = planner->plan;
	tw_vec_each(op, &plan->ops)
		if (op->on_leaving & TW_EVENT_WATCHED && op->kind != TW_OP_RETURN &&
		    !probed_target(planner, op))
			plan->trigger_jumps_away = true;
	tw_vec_each(function, &plan->functions) {
		uint32_t site = tw_site(plan->first + (function - plan->functions.items),
					TW_EVENT_LIBRARY_RETURN);
		if (plan->trigger_jumps_away && function->watched &&
		    !tw_map_set(&planner->callers.returns, function->address,
				site | TW_EVENT_WATCHED))
			return tw_fail_memory(err);
	}
	return true;
}

static void settle_tail_call(const struct planner *planner, struct tw_op *op)
{
	const struct task *target = probed_target(planner, op);
	if (!target) {
		// It passes for a return, or else the next call would seem to be its target.
		if (tw_op_is_direct(op) && !op->on_calling)
			op->on_leaving ^= TW_EVENT_TAIL_CALL ^ TW_EVENT_RETURN;
		return;
	}
	op->on_leaving &= ~TW_EVENT_WATCHED;
	// Assembly shares code by jumping past another function's entry, and so past its probe.
	if (planner->records && op->target != planner->symbols[target - planner->tasks].address)
		op->on_calling = tw_site(target->function, TW_EVENT_ENTRY);
}

// The trigger comes first, so that what it jumps to is still open, and parts after their functions.
static bool plan_image(struct planner *planner, struct tw_error *err)
{
	struct tw_plan *plan = planner->plan;
	if (!tw_references_find(plan->image, &planner->references, err) ||
	    !tw_callers_find_returns(&planner->callers, &planner->references, err) ||
	    !plan_symbols(planner, THE_TRIGGER, err) || !watch_returns(planner, err) ||
	    !plan_symbols(planner, FUNCTIONS, err) || !plan_symbols(planner, THE_REST, err))
		return false;
	tw_vec_each(op, &plan->ops)
		if (op->on_leaving && op->kind != TW_OP_RETURN)
			settle_tail_call(planner, op);
	tw_vec_sort(&plan->ops, tw_compare_addresses);
	tw_vec_sort(&plan->symbols, tw_compare_addresses);
	return true;
}

// Where the compiler wrote unwind tables, code without one is assembly or generated, and may play
// any trick.
static bool mostly_has_unwind_tables(const struct planner *planner)
{
	enum { SAMPLES = 200 };
	int balance = 0;
	for (uint32_t i = 0; i < planner->symbol_count; i += planner->symbol_count / SAMPLES + 1) {
		const struct tw_symbol *symbol = &planner->symbols[i];
		if (symbol->kind == TW_SYMBOL_FUNCTION && !symbol->guessed)
			balance += tw_image_frame_size(planner->plan->image, symbol->address) ==
						   TW_FRAME_UNKNOWN
					   ? -1
					   : 1;
	}
	return balance > 0;
}

static bool choose(struct planner *planner, struct tw_probe_filter *filter,
		   const struct tw_module *module, struct tw_error *err)
{
	for (uint32_t i = 0; i < planner->symbol_count; i++) {
		if (planner->symbols[i].kind != TW_SYMBOL_FUNCTION)
			continue;
		enum tw_interest interest = tw_probe_filter_symbol(filter, module, i);
		if (interest != TW_IGNORED &&
		    tw_symbol_is_called(module->image, &planner->symbols[i]) &&
		    !add_function(planner, i, interest == TW_WATCHED))
			return tw_fail_memory(err);
	}
	return tw_callers_find_imports(filter, module, &planner->callers, err);
}

static void planner_free(struct planner *planner)
{
	free(planner->tasks);
	tw_vec_free(&planner->queue);
	tw_vec_free(&planner->ops);
	tw_references_free(&planner->references);
	tw_map_free(&planner->callers.imports);
	tw_map_free(&planner->callers.returns);
}

bool tw_plan_make(struct tw_probe_filter *filter, const struct tw_module *module, uint32_t first,
		  bool may_move_calls, struct tw_plan *out, struct tw_error *err)
{
	*out = (struct tw_plan){ .image = module->image, .first = first };
	tw_cleanup(planner_free) struct planner planner = {
		.plan = out,
		.records = filter->records,
		.may_move_calls = may_move_calls,
		.callers.plan = out,
	};
	planner.symbols = tw_image_symbols(module->image, &planner.symbol_count);
	planner.tasks = calloc(planner.symbol_count + 1, sizeof(*planner.tasks));
	if (!planner.tasks)
		return tw_fail_memory(err);
	if (!choose(&planner, filter, module, err))
		return false;
	if (!out->functions.len)
		return true;
	out->obstacle = (uint64_t)first + out->functions.len + planner.symbol_count >
					TW_MAX_PROBED_FUNCTIONS
				? "too many functions have probes already"
				: tw_linked_obstacle(module->image);
	if (out->obstacle)
		return true;

	planner.expects_unwind_table = mostly_has_unwind_tables(&planner);
	return plan_image(&planner, err);
}

void tw_plan_free(struct tw_plan *plan)
{
	tw_vec_each(function, &plan->functions)
		free(function->name);
	tw_vec_free(&plan->functions);
	tw_vec_free(&plan->symbols);
	tw_vec_free(&plan->ops);
}

const struct tw_op *tw_plan_moved(const struct tw_plan *plan, uint64_t address)
{
	if (!plan->ops.len)
		return NULL;
	const struct tw_op *op = bsearch(&address, plan->ops.items, plan->ops.len, sizeof(*op),
					 tw_compare_addresses);
	return op && op->moved ? op : NULL;
}
