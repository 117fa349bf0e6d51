// imports.c: finds calls through the PLT and the GOT. See imports.h.
#include "collector/probe/imports.h"

#include "base/cleanup.h"
#include "collector/probe/linking.h"
#include "image/demangle.h"

#include <string.h>

// The slot that a PLT entry jumps through, or 0.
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

static bool add_function(struct tw_chooser *chooser, const struct tw_module *module,
			 struct tw_imports *imports, uint64_t slot, const char *symbol_name)
{
	tw_cleanup(tw_free) char *name = tw_demangle(symbol_name, strlen(symbol_name));
	if (!name && !(name = strdup(symbol_name)))
		return false;
	if (!tw_choose_import(chooser, module, name))
		return true;
	struct tw_plan *plan = imports->plan;
	return tw_map_set(&imports->numbers, slot, plan->first + plan->functions.len) &&
	       tw_vec_push(&plan->functions, (struct tw_planned_function){ .name = tw_take(name) });
}

bool tw_imports_find(struct tw_chooser *chooser, const struct tw_module *module,
		     struct tw_imports *imports, struct tw_error *err)
{
	tw_cleanup(tw_map_free) struct tw_map names = { 0 };
	if (!tw_linked_imports(module->image, &names))
		return tw_fail_memory(err);
	tw_map_each(slot, &names)
		if (!add_function(chooser, module, imports, slot->key, (const char *)slot->value))
			return tw_fail_memory(err);

	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(module->image, &count);
	for (uint32_t i = 0; imports->numbers.len && i < count; i++) {
		if (symbols[i].kind != TW_SYMBOL_PLT)
			continue;
		uint64_t *number =
			tw_map_find(&imports->numbers, slot_of(module->image, &symbols[i]));
		if (number && !tw_map_set(&imports->numbers, symbols[i].address, *number))
			return tw_fail_memory(err);
	}
	return true;
}

bool tw_imports_probe(const struct tw_imports *imports, tw_ops *ops)
{
	bool any = false;
	tw_vec_each(op, ops) {
		if ((!tw_op_is_call(op) && !op->leaves) || op->fixed || !op->target)
			continue;
		const uint64_t *number = tw_map_find(&imports->numbers, op->target);
		if (!number)
			continue;
		bool returns = tw_op_is_call(op) && op != tw_vec_last(ops) && !op[1].dead;
		op->on_calling =
			tw_site(*number, returns ? TW_EVENT_LIBRARY_CALL : TW_EVENT_LIBRARY_JUMP);
		if (returns)
			op[1].on_arrival = tw_site(*number, TW_EVENT_LIBRARY_RETURN);
		any = true;
	}
	return any;
}

bool tw_imports_drop_return(tw_ops *ops, uint32_t index)
{
	struct tw_op *op = &ops->items[index];
	if (!index || !op->on_arrival)
		return false;
	op[-1].on_calling =
		tw_site(op->on_arrival >> TW_EVENT_FUNCTION_SHIFT, TW_EVENT_LIBRARY_JUMP);
	op->on_arrival = 0;
	return true;
}
