/* places.c: finds the function and the source line of a run-time address. */
#include "analysis/profile/places.h"

void tw_place_look_up(const struct tw_places *places, struct tw_place *place)
{
	struct tw_location at = tw_view_locate(place->view, place->address);
	uint32_t symbol = at.image ? tw_image_symbol_at(at.image, at.address) : TW_NO_SYMBOL;
	if (symbol == TW_NO_SYMBOL)
		return;
	uint32_t count;
	place->function = tw_image_symbol_name(at.image, symbol);
	place->offset = at.address - tw_image_symbols(at.image, &count)[symbol].address;
	if (places->lines && !tw_image_line_at(at.image, at.address, &place->line))
		place->line = (struct tw_line){ 0 };
	uint64_t end;
	const struct tw_inlined *copy =
		places->inlined ? tw_image_inlined_at(at.image, at.address, &end) : NULL;
	if (copy) {
		place->function = copy->name;
		place->inlined = true;
	}
}
