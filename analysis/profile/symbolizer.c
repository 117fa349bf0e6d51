/* symbolizer.c: finds the function and the source line of a run-time address. */
#include "analysis/profile/symbolizer.h"

void tw_symbolize_uncached(const struct tw_symbolizer *symbolizer, struct tw_addr_location *out)
{
	struct tw_location at = tw_view_locate(out->view, out->address);
	uint32_t symbol = at.image ? tw_image_symbol_at(at.image, at.address) : TW_NO_SYMBOL;
	if (symbol == TW_NO_SYMBOL)
		return;
	uint32_t count;
	out->function = tw_image_symbol_name(at.image, symbol);
	out->offset = at.address - tw_image_symbols(at.image, &count)[symbol].address;
	if (symbolizer->lines && !tw_image_line_at(at.image, at.address, &out->line))
		out->line = (struct tw_line){ 0 };
	uint64_t end;
	const struct tw_inlined *inlined =
		symbolizer->inlined ? tw_image_inlined_at(at.image, at.address, &end) : NULL;
	if (inlined) {
		out->function = inlined->name;
		out->inlined = true;
	}
}
