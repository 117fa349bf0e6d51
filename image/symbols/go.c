/* go.c: a Go program's symbols from its own table, and the parts that its runtime's play. */
#include "image/go/table.h"
#include "image/symbols/table.h"

static const struct {
	const char *name;
	enum tw_runtime_part part;
} parts[] = {
	{ "runtime.mcall", TW_GO_MCALL },
	{ "runtime.morestack", TW_GO_MORESTACK },
	{ "runtime.morestack_noctxt", TW_GO_MORESTACK },
	{ "runtime.newstack", TW_GO_NEWSTACK },
	{ "runtime.recovery", TW_GO_RECOVERY },
	{ "runtime.goschedImpl", TW_GO_YIELD },
	{ "runtime.schedule", TW_GO_SCHEDULE },
	{ "runtime.stopm", TW_GO_STOPM },
	{ "gogo", TW_GO_GOGO },
	{ "runtime.goexit", TW_GO_GOEXIT },
	{ "runtime.goexit0", TW_GO_EXITED },
	{ "runtime.asyncPreempt", TW_GO_PREEMPT },
	{ "runtime.sigpanic", TW_GO_SIGPANIC },
	{ "runtime.sigpanic0", TW_GO_SIGPANIC },
};

// The table's names replace those of .symtab, which differ: there `runtime.main.abi0` is one.
bool tw_add_go_candidates(struct tw_image *image, tw_symbol_candidates *candidates)
{
	const struct tw_go_table *table = tw_go_table(image);
	struct tw_go_function function;
	size_t kept = 0;
	tw_vec_each(candidate, candidates)
		if (!tw_go_function(table, tw_go_function_before(table, candidate->address),
				    &function) ||
		    candidate->address >= function.end || !function.lines)
			candidates->items[kept++] = *candidate;
	candidates->len = kept;
	for (uint32_t i = 0; i < table->count; i++)
		if (tw_go_function(table, i, &function) &&
		    tw_image_region_at(image, function.start) &&
		    !tw_vec_push(candidates,
				 (struct tw_symbol_candidate){
					 function.start, function.end - function.start,
					 function.name, .source = TW_CANDIDATE_FUNCTION }))
			return false;
	return true;
}

static enum tw_runtime_part part_named(const char *name)
{
	for (size_t i = 0; i < TW_COUNT(parts); i++)
		if (!strcmp(name, parts[i].name))
			return parts[i].part;
	return TW_PART_NONE;
}

void tw_mark_go_functions(struct tw_image *image, struct tw_symbol_table *symbols)
{
	const struct tw_go_table *table = tw_go_table(image);
	struct tw_go_function function;
	for (uint32_t i = 0; i < table->count; i++) {
		struct tw_symbol *symbol = tw_go_function(table, i, &function) && function.lines
						   ? tw_symbol_table_entry(symbols, function.start)
						   : NULL;
		if (symbol) {
			symbol->is_go = true;
			symbol->part = part_named(function.name);
		}
	}
}
