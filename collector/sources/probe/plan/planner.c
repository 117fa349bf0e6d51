#include "collector/sources/probe/plan/planner.h"

#include "base/cleanup.h"
#include "collector/sources/probe/analysis/elf.h"
#include "collector/sources/probe/plan/blind_calls.h"
#include "collector/sources/probe/plan/layout.h"
#include "image/elf/unwind.h"
#include "image/symbols/zones.h"

#include <string.h>

enum { MAX_DROPPED_RETURNS = 8 };

// The probes that a symbol needs. If `function` is 0, only those around its library calls.
struct symbol_plan {
	uint32_t function;
	bool called;     // it gets an entry probe; false for a cold part
	bool ends_watch; // the latency trigger's call may end at one of its exits
	bool done, probed;
	uint32_t next_part; // links a function to its parts: a symbol's index plus one, or 0
};

struct probe_planner {
	struct tw_plan *plan;
	bool records, may_move_calls;
	bool expects_unwind_table;
	const struct tw_symbol *symbols;
	uint32_t symbol_count;
	struct symbol_plan *states;
	TW_VEC(uint32_t) queue;
	struct tw_references references;
	struct tw_call_sites call_sites;
	tw_ops ops;
};

static struct tw_planned_function *function_of(const struct probe_planner *planner, uint32_t symbol)
{
	return &planner->plan->functions
			.items[planner->states[symbol].function - planner->plan->first];
}

static bool add_function(struct probe_planner *planner, uint32_t symbol, bool watched)
{
	struct tw_plan *plan = planner->plan;
	const char *zone = tw_zone_of(planner->symbols[symbol].name);
	struct symbol_plan *state = &planner->states[symbol];
	state->function = plan->first + plan->functions.len;
	state->called = true;
	state->ends_watch = watched;
	struct tw_planned_function function = { .address = planner->symbols[symbol].address,
						.watched = watched };
	if (!tw_vec_push(&plan->functions, function))
		return false;
	return !zone || (tw_vec_last(&plan->functions)->name = strdup(zone));
}

static void add_own_probes(struct probe_planner *planner, uint32_t symbol)
{
	const struct symbol_plan *state = &planner->states[symbol];
	struct tw_op *entry = planner->ops.items;
	uint32_t watched = function_of(planner, symbol)->watched ? TW_EVENT_WATCHED : 0;
	const char *name = planner->symbols[symbol].name;
	if (tw_zone_of(name)) {
		bool begins = tw_zone_marked(name, TW_ZONE_BEGINS);
		enum tw_event_kind kind = begins ? TW_EVENT_ZONE_BEGIN : TW_EVENT_ZONE_END;
		entry->on_arrival = tw_site(state->function, kind) | watched;
		return;
	}
	if (state->called && (planner->records || watched))
		entry->on_arrival = tw_site(state->function, TW_EVENT_ENTRY) | watched;
	tw_vec_each(op, &planner->ops) {
		enum tw_event_kind kind =
			op->kind == TW_OP_RETURN ? TW_EVENT_RETURN : TW_EVENT_TAIL_CALL;
		if (op->exits)
			op->on_exit = tw_site(state->function, kind) |
				      (state->ends_watch ? TW_EVENT_WATCHED : 0);
	}
}

enum { OWN_PROBES = 1, CALL_PROBES = 2, RETURN_PROBES = 4 };

// Tries to fit a set of the symbol's probes: its own, those at its library calls, and those after
// them. The last are dropped where they do not fit.
static bool lay_out(struct probe_planner *planner, uint32_t symbol, unsigned set, bool *fits)
{
	tw_vec_each(op, &planner->ops)
		op->on_arrival = op->on_exit = op->on_call = 0;
	if (set & OWN_PROBES)
		add_own_probes(planner, symbol);
	if (set & CALL_PROBES && !tw_call_sites_probe(&planner->call_sites, &planner->ops) &&
	    !(set & OWN_PROBES)) {
		planner->ops.len = 0;
		*fits = true;
		return true;
	}
	for (uint32_t i = 0; !(set & RETURN_PROBES) && i < planner->ops.len; i++)
		tw_call_sites_drop_return(&planner->ops, i);
	uint32_t stuck;
	int dropped = 0;
	do {
		if (!tw_layout(&planner->ops, planner->may_move_calls, &stuck))
			return false;
	} while (stuck != TW_NO_OP && dropped++ < MAX_DROPPED_RETURNS &&
		 tw_call_sites_drop_return(&planner->ops, stuck));
	*fits = stuck == TW_NO_OP;
	return true;
}

// Lays out the best set of probes that fits.
static bool lay_out_best(struct probe_planner *planner, uint32_t symbol, bool own, bool *fits)
{
	static const unsigned sets[] = { OWN_PROBES | CALL_PROBES | RETURN_PROBES,
					 OWN_PROBES | CALL_PROBES, CALL_PROBES | RETURN_PROBES };
	for (size_t i = 0; !*fits && i < TW_COUNT(sets); i++) {
		if ((own || !(sets[i] & OWN_PROBES)) && !lay_out(planner, symbol, sets[i], fits))
			return false;
		planner->states[symbol].probed = *fits && sets[i] & OWN_PROBES;
	}
	return true;
}

static bool keep_ops(struct probe_planner *planner, const struct tw_symbol *symbol)
{
	struct tw_plan *plan = planner->plan;
	size_t before = plan->ops.len;
	tw_vec_each(op, &planner->ops)
		if ((op->moved || op->redirected) && !tw_vec_push(&plan->ops, *op))
			return false;
	return plan->ops.len == before || tw_vec_push(&plan->symbols, *symbol);
}

static bool queue_symbol(struct probe_planner *planner, uint32_t from, uint32_t to)
{
	if (to == TW_NO_SYMBOL || planner->states[to].done ||
	    planner->symbols[to].kind == TW_SYMBOL_PLT)
		return true;
	const struct symbol_plan *own = &planner->states[from];
	struct symbol_plan *state = &planner->states[to];
	if (!tw_symbol_is_called(planner->plan->image, &planner->symbols[to]))
		state->function = state->function ? state->function : own->function;
	else if (!own->ends_watch)
		return true;
	else if (!state->function && !add_function(planner, to, false))
		return false;
	state->ends_watch |= own->ends_watch;
	return tw_vec_push(&planner->queue, to);
}

// A function's exits may lie in its other parts, and the trigger's in the functions that it
// tail-calls, so those need probes too.
static bool queue_jump_targets(struct probe_planner *planner, uint32_t from)
{
	for (uint32_t part = planner->states[from].called ? planner->states[from].next_part : 0;
	     part; part = planner->states[part - 1].next_part)
		if (!queue_symbol(planner, from, part - 1))
			return false;
	tw_vec_each(op, &planner->ops)
		if (tw_op_has_exit_target(op) && !tw_op_is_call(op) &&
		    op->target_index == TW_NO_OP &&
		    !queue_symbol(planner, from,
				  tw_image_symbol_at(planner->plan->image, op->target)))
			return false;
	return true;
}

static bool has_unwind_info(const struct probe_planner *planner, const struct tw_symbol *symbol)
{
	return tw_image_frame_size(planner->plan->image, symbol->address) != TW_FRAME_UNKNOWN;
}

static enum tw_skip check_symbol(const struct probe_planner *planner,
				 const struct tw_symbol *symbol)
{
	if (tw_image_is_signal_return(planner->plan->image, symbol->address))
		return TW_SKIP_NOT_CALLED;
	bool is_marker = strstr(symbol->name, "tickwise_") == symbol->name;
	if (planner->expects_unwind_table && !symbol->guessed && !is_marker &&
	    !has_unwind_info(planner, symbol))
		return TW_SKIP_NO_UNWIND_TABLE;
	return TW_SKIP_NONE;
}

static bool has_computed_jump(const tw_ops *ops)
{
	tw_vec_each(op, ops)
		if (op->kind == TW_OP_INDIRECT_JUMP && !op->displacement_at)
			return true;
	return false;
}

static bool plan_symbol(struct probe_planner *planner, uint32_t index)
{
	const struct tw_symbol *symbol = &planner->symbols[index];
	struct symbol_plan *state = &planner->states[index];
	bool calls = planner->call_sites.imports.len || planner->call_sites.returns.len;
	if (state->done || (!state->function && !calls) || symbol->kind == TW_SYMBOL_PLT)
		return true;
	state->done = true;
	enum tw_skip skip = check_symbol(planner, symbol), unclear = skip;
	// Code without an unwind table may break any convention, but not as it calls a library.
	if ((!skip || (skip == TW_SKIP_NO_UNWIND_TABLE && calls)) &&
	    !tw_disassemble_symbol(planner->plan->image, &planner->references, symbol,
				   &planner->ops, &unclear))
		return false;
	bool understood = !unclear && !(skip && has_computed_jump(&planner->ops)), fits = false;
	if (understood && !lay_out_best(planner, index, state->function && !skip, &fits))
		return false;
	if (!fits && !tw_blind_calls_probe(&planner->call_sites, &planner->references, symbol,
					   &planner->ops))
		return false;
	if (state->called && !state->probed)
		function_of(planner, index)->skip = skip      ? skip
						    : unclear ? unclear
							      : TW_SKIP_NO_ROOM;
	return keep_ops(planner, symbol) && (!state->probed || queue_jump_targets(planner, index));
}

enum planner_pass { PASS_TRIGGER, PASS_FUNCTIONS, PASS_REST };

static bool plan_symbols(struct probe_planner *planner, enum planner_pass pass)
{
	for (uint32_t i = 0; i < planner->symbol_count; i++) {
		const struct symbol_plan *state = &planner->states[i];
		if ((pass == PASS_TRIGGER && !state->ends_watch) ||
		    (pass == PASS_FUNCTIONS && !state->called))
			continue;
		if (!plan_symbol(planner, i))
			return false;
		while (planner->queue.len)
			if (!plan_symbol(planner, planner->queue.items[--planner->queue.len]))
				return false;
	}
	return true;
}

// The state of a tail call's target, if that is known and has probes.
static const struct symbol_plan *probed_target(const struct probe_planner *planner,
					       const struct tw_op *op)
{
	if (!tw_op_has_exit_target(op))
		return NULL;
	const struct symbol_plan *state =
		&planner->states[tw_image_symbol_at(planner->plan->image, op->target)];
	return state->probed ? state : NULL;
}

// If the trigger can tail-call code with no probes, probes at its return addresses end its calls.
static bool watch_returns(struct probe_planner *planner)
{
	struct tw_plan *plan = planner->plan;
	tw_vec_each(op, &plan->ops)
		if (op->on_exit & TW_EVENT_WATCHED && op->kind != TW_OP_RETURN &&
		    !probed_target(planner, op))
			plan->trigger_jumps_away = true;
	tw_vec_each(function, &plan->functions) {
		uint32_t site = tw_site(plan->first + (function - plan->functions.items),
					TW_EVENT_LIBRARY_RETURN);
		if (plan->trigger_jumps_away && function->watched &&
		    !tw_map_set(&planner->call_sites.returns, function->address,
				site | TW_EVENT_WATCHED))
			return false;
	}
	return true;
}

static void finalize_tail_call(const struct probe_planner *planner, struct tw_op *op)
{
	const struct symbol_plan *target = probed_target(planner, op);
	if (!target) {
		// Record it as a return, or the next call would be taken for its target.
		if (tw_op_has_exit_target(op) && !op->on_call)
			op->on_exit ^= TW_EVENT_TAIL_CALL ^ TW_EVENT_RETURN;
		return;
	}
	op->on_exit &= ~TW_EVENT_WATCHED;
	// Assembly shares code by jumping past another function's entry, and so past its probe.
	if (planner->records && op->target != planner->symbols[target - planner->states].address)
		op->on_call = tw_site(target->function, TW_EVENT_ENTRY);
}

// The trigger is planned first, while its tail-call targets can still get watched probes. Cold
// parts come after their functions.
static bool plan_image(struct probe_planner *planner)
{
	struct tw_plan *plan = planner->plan;
	if (!tw_references_find(plan->image, &planner->references) ||
	    !tw_call_sites_find_returns(&planner->call_sites, &planner->references) ||
	    !plan_symbols(planner, PASS_TRIGGER) || !watch_returns(planner) ||
	    !plan_symbols(planner, PASS_FUNCTIONS) || !plan_symbols(planner, PASS_REST))
		return false;
	// An address from the GOT can be called through a register.
	tw_vec_each(address, &planner->references.loads)
		tw_call_sites_mark_missed(&planner->call_sites, *address, TW_SKIP_CALLS_BY_POINTER);
	tw_vec_each(op, &plan->ops) {
		if (op->on_exit && op->kind != TW_OP_RETURN)
			finalize_tail_call(planner, op);
		plan->moves_calls |= op->moved && tw_op_is_call(op);
	}
	tw_vec_sort(&plan->ops, tw_compare_addresses);
	tw_vec_sort(&plan->symbols, tw_compare_addresses);
	return true;
}

// If most functions have unwind tables, one without is probably assembly or generated code, which
// may break any convention.
static bool mostly_has_unwind_tables(const struct probe_planner *planner)
{
	enum { SAMPLES = 200 };
	int balance = 0;
	for (uint32_t i = 0; i < planner->symbol_count; i += planner->symbol_count / SAMPLES + 1) {
		const struct tw_symbol *symbol = &planner->symbols[i];
		if (symbol->kind == TW_SYMBOL_FUNCTION && !symbol->guessed)
			balance += has_unwind_info(planner, symbol) ? 1 : -1;
	}
	return balance > 0;
}

static bool choose(struct probe_planner *planner, struct tw_probe_filter *filter,
		   const struct tw_module *module)
{
	for (uint32_t i = 0; i < planner->symbol_count; i++) {
		if (planner->symbols[i].kind != TW_SYMBOL_FUNCTION)
			continue;
		enum tw_probe_selection interest = tw_probe_filter_symbol(filter, module, i);
		if (interest != TW_IGNORED &&
		    tw_symbol_is_called(module->image, &planner->symbols[i]) &&
		    !add_function(planner, i, interest == TW_WATCHED))
			return false;
	}
	return tw_call_sites_find_imports(filter, module, &planner->call_sites);
}

static void link_parts(struct probe_planner *planner)
{
	for (uint32_t i = 0; i < planner->symbol_count; i++) {
		struct symbol_plan *owner = &planner->states[planner->symbols[i].owner];
		if (planner->symbols[i].kind == TW_SYMBOL_COLD && owner != &planner->states[i]) {
			planner->states[i].next_part = owner->next_part;
			owner->next_part = i + 1;
		}
	}
}

static void planner_free(struct probe_planner *planner)
{
	free(planner->states);
	tw_vec_free(&planner->queue);
	tw_vec_free(&planner->ops);
	tw_references_free(&planner->references);
	tw_map_free(&planner->call_sites.imports);
	tw_map_free(&planner->call_sites.returns);
}

bool tw_plan_make(struct tw_probe_filter *filter, const struct tw_module *module, uint32_t first,
		  bool may_move_calls, struct tw_plan *out)
{
	*out = (struct tw_plan){ .image = module->image, .first = first };
	tw_cleanup(planner_free) struct probe_planner planner = {
		.plan = out,
		.records = filter->records,
		.may_move_calls = may_move_calls,
		.call_sites.plan = out,
	};
	planner.symbols = tw_image_symbols(module->image, &planner.symbol_count);
	planner.states = calloc(planner.symbol_count + 1, sizeof(*planner.states));
	if (!planner.states || !choose(&planner, filter, module))
		return false;
	if (!out->functions.len)
		return true;
	out->unpatchable = (uint64_t)first + out->functions.len + planner.symbol_count >
					   TW_MAX_PROBED_FUNCTIONS
				   ? "too many functions have probes already"
				   : tw_elf_unpatchable(module->image);
	if (out->unpatchable)
		return true;

	link_parts(&planner);
	planner.expects_unwind_table = mostly_has_unwind_tables(&planner);
	return plan_image(&planner);
}

void tw_plan_free(struct tw_plan *plan)
{
	tw_vec_each(function, &plan->functions)
		free(function->name);
	tw_vec_free(&plan->functions);
	tw_vec_free(&plan->symbols);
	tw_vec_free(&plan->ops);
}
