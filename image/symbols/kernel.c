/* kernel.c: takes candidates from kallsyms, where each function reaches to the next. */
#include "image/symbols/table.h"

// The linker script puts symbols such as _stext and __irqentry_text_start on real functions.
static bool marks_section(const char *name)
{
	static const char *const endings[] = { "_text_start", "_text_end", "_thunk_start",
					       "_thunk_end" };
	if (*name != '_')
		return false;
	size_t len = strlen(name);
	for (size_t i = 0; i < TW_COUNT(endings); i++)
		if (len > strlen(endings[i]) &&
		    !strcmp(name + len - strlen(endings[i]), endings[i]))
			return true;
	return !strcmp(name, "_text") || !strcmp(name, "_stext") || !strcmp(name, "_etext");
}

static struct tw_symbol_candidate candidate_of(const struct tw_kernel_symbol *symbol, uint64_t end)
{
	return (struct tw_symbol_candidate){
		.address = symbol->address,
		.size = end - symbol->address,
		.name = symbol->name,
		.source = !symbol->name                 ? TW_CANDIDATE_FRAME
			  : marks_section(symbol->name) ? TW_CANDIDATE_LABEL
							: TW_CANDIDATE_FUNCTION,
		.local = symbol->type == 't',
		.secondary = symbol->type == 'w' || symbol->type == 'W',
	};
}

bool tw_add_kernel_candidates(struct tw_image *image, tw_symbol_candidates *candidates)
{
	const struct tw_kernel_symbol *symbols = image->kernel.symbols;
	size_t count = image->kernel.symbol_count;
	tw_vec_each(region, &image->regions) {
		size_t at = tw_count_up_to(symbols, count, sizeof(*symbols), region->start - 1);
		for (size_t next = at; at < count && symbols[at].address < region->end; at++) {
			while (next < count && symbols[next].address <= symbols[at].address)
				next++;
			uint64_t end = next < count ? symbols[next].address : region->end;
			if (!tw_vec_push(candidates, candidate_of(&symbols[at], end)))
				return false;
		}
	}
	return true;
}
