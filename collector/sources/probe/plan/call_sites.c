#include "collector/sources/probe/plan/call_sites.h"

#include "base/cleanup.h"
#include "collector/sources/probe/analysis/elf.h"
#include "image/symbols/demangle.h"

#include <string.h>

// The GOT slot that a PLT entry jumps through, or 0.
static uint64_t slot_of(struct tw_image *image, const struct tw_symbol *entry)
{
	size_t len = 0;
	const uint8_t *code = tw_image_code(image, entry->address, &len);
	ZydisDecodedInstruction insn;
	for (size_t at = 0;
	     at < TW_MIN(len, entry->size) && tw_decode(code + at, len - at, &insn);) {
		at += insn.length;
		if (tw_is_rip_relative(&insn))
			return entry->address + at + insn.raw.disp.value;
	}
	return 0;
}

static bool add_function(struct tw_probe_filter *filter, const struct tw_module *module,
			 struct tw_call_sites *sites, uint64_t slot, const char *symbol_name)
{
	tw_cleanup(tw_free) char *demangled = tw_demangle(symbol_name, strlen(symbol_name));
	if (!tw_probe_filter_import(filter, module, demangled ? demangled : symbol_name))
		return true;
	struct tw_plan *plan = sites->plan;
	return tw_map_set(&sites->imports, slot, plan->first + plan->functions.len) &&
	       tw_vec_push(&plan->functions, (struct tw_planned_function){ 0 }) &&
	       (tw_vec_last(&plan->functions)->name = strdup(symbol_name));
}

// Every program calls these from the C library's start-up code, which has no probes.
static bool is_start_up_call(const char *name)
{
	return !strcmp(name, "__libc_start_main") || !strcmp(name, "__cxa_finalize") ||
	       !strcmp(name, "__gmon_start__") || !strncmp(name, "_ITM_", strlen("_ITM_"));
}

uint32_t tw_call_sites_import(const struct tw_call_sites *sites, uint64_t address)
{
	const uint64_t *number = tw_map_find(&sites->imports, address);
	const struct tw_plan *plan = sites->plan;
	return number && !is_start_up_call(plan->functions.items[*number - plan->first].name)
		       ? *number
		       : 0;
}

void tw_call_sites_mark_missed(const struct tw_call_sites *sites, uint64_t address,
			       enum tw_skip why)
{
	uint32_t number = tw_call_sites_import(sites, address);
	if (!number)
		return;
	enum tw_skip *missed = &sites->plan->functions.items[number - sites->plan->first].missed;
	*missed = *missed == TW_SKIP_SOME_CALLS ? *missed : why;
}

bool tw_call_sites_find_imports(struct tw_probe_filter *filter, const struct tw_module *module,
				struct tw_call_sites *sites)
{
	tw_cleanup(tw_elf_imports_free) struct tw_elf_imports imports = { 0 };
	if (!tw_elf_imports(module->image, &imports))
		return false;
	tw_map_each(slot, &imports.by_slot) {
		if (!add_function(filter, module, sites, slot->key, (const char *)slot->value))
			return false;
		if (tw_map_find(&imports.addressed, slot->value))
			tw_call_sites_mark_missed(sites, slot->key, TW_SKIP_CALLS_BY_POINTER);
	}

	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(module->image, &count);
	for (uint32_t i = 0; sites->imports.len && i < count; i++) {
		if (symbols[i].kind != TW_SYMBOL_PLT)
			continue;
		uint64_t *number =
			tw_map_find(&sites->imports, slot_of(module->image, &symbols[i]));
		if (number && !tw_map_set(&sites->imports, symbols[i].address, *number))
			return false;
	}
	return true;
}

bool tw_call_sites_find_returns(struct tw_call_sites *sites, const struct tw_references *references)
{
	enum { LONGEST_CHAIN = 4 }; // of tail calls
	for (int round = 0; round < LONGEST_CHAIN; round++)
		tw_vec_each(jump, &references->jumps) {
			const uint64_t *import = tw_map_find(&sites->imports, jump->target);
			const uint64_t *chained = tw_map_find(&sites->returns, jump->target);
			uint32_t number = import    ? *import
					  : chained ? *chained >> TW_EVENT_FUNCTION_SHIFT
						    : 0;
			if (number && !tw_map_find(&sites->imports, jump->symbol_address) &&
			    !tw_map_set(&sites->returns, jump->symbol_address,
					tw_site(number, TW_EVENT_LIBRARY_RETURN)))
				return false;
		}
	return true;
}

bool tw_call_sites_probe(const struct tw_call_sites *sites, tw_ops *ops)
{
	bool any = false;
	tw_vec_each(op, ops) {
		if ((!tw_op_is_call(op) && !op->exits) || op->immovable || !op->target)
			continue;
		bool returns = tw_op_is_call(op) && op != tw_vec_last(ops) && !op[1].is_padding;
		const uint64_t *import = tw_map_find(&sites->imports, op->target);
		const uint64_t *site = returns ? tw_map_find(&sites->returns, op->target) : NULL;
		if (import)
			op->on_call = tw_site(*import, returns ? TW_EVENT_LIBRARY_CALL
							       : TW_EVENT_LIBRARY_JUMP);
		if (returns && (import || site))
			op[1].on_arrival =
				import ? tw_site(*import, TW_EVENT_LIBRARY_RETURN) : *site;
		any |= import || site;
	}
	return any;
}

bool tw_call_sites_drop_return(tw_ops *ops, uint32_t index)
{
	struct tw_op *op = &ops->items[index];
	if (!index || !op->on_arrival)
		return false;
	if (op[-1].on_call)
		op[-1].on_call ^= TW_EVENT_LIBRARY_CALL ^ TW_EVENT_LIBRARY_JUMP;
	op->on_arrival = 0;
	return true;
}
