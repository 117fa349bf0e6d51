#include "decoder/callstack/places.h"

#include "base/table.h"
#include "image/elf/unwind.h"
#include "image/instruction.h"

#include <string.h>

enum {
	FIRST_BITS = 8,
	MOST_BITS = 18, // 16 MiB; a table that would need more starts over
	THUNK_BYTES = 64,
	THUNK_INSTRUCTIONS = 4,
	SWITCH_BYTES = 16 << 10, // the unwinder's largest function is a quarter of this
};

// Leaves the old table to the caller.
static bool make_table(struct tw_places *places, unsigned bits)
{
	size_t size = sizeof(*places->table) << bits;
	struct tw_place *table = tw_table_alloc(size);
	if (!table)
		return false;
	places->table = memset(table, 0, size);
	places->bits = bits;
	return true;
}

bool tw_places_init(struct tw_places *places, struct tw_functions *functions, bool *failed,
		    struct tw_error *err)
{
	*places = (struct tw_places){ .functions = functions, .failed = failed, .err = err };
	return make_table(places, FIRST_BITS) || tw_fail_memory(err);
}

void tw_places_free(struct tw_places *places)
{
	free(places->table);
	tw_map_free(&places->kinds);
	tw_map_free(&places->habits);
}

static bool decode(const struct tw_place *place, uint64_t address, struct tw_instruction *out)
{
	size_t len;
	const uint8_t *code =
		place->image ? tw_image_code(place->image, address - place->bias, &len) : NULL;
	return code && tw_instruction_decode(code, len, address,
					     tw_image_is_32bit(place->image) ? 32 : 64, out);
}

bool tw_place_writes_top(const struct tw_place *place)
{
	struct tw_instruction instruction;
	return decode(place, place->address, &instruction) && instruction.writes_top;
}

// A thunk starts by calling into itself, or returns at once to an address that it has just pushed.
static bool is_thunk(const struct tw_place *place)
{
	struct tw_instruction instruction;
	bool first = true, pushed = false;
	uint64_t at = place->low;
	for (int i = 0; i < THUNK_INSTRUCTIONS && decode(place, at, &instruction); i++) {
		at += instruction.len;
		if (instruction.kind == TW_INSN_CALL)
			return first && instruction.target > at &&
			       instruction.target - place->low < place->size;
		if (instruction.kind != TW_INSN_PLAIN)
			return instruction.kind == TW_INSN_RETURN && pushed;
		first &= instruction.is_filler;
		pushed = instruction.writes_top;
	}
	return false;
}

const char *tw_zone_of_marker(const char *symbol, enum tw_place_kind *kind)
{
	static const char begin[] = "tickwise_zone_begin_", end[] = "tickwise_zone_end_";
	if (!symbol)
		return NULL;
	bool begins = !strncmp(symbol, begin, strlen(begin));
	if (!begins && strncmp(symbol, end, strlen(end)) != 0)
		return NULL;
	*kind = begins ? TW_PLACE_ZONE_BEGIN : TW_PLACE_ZONE_END;
	return symbol + (begins ? strlen(begin) : strlen(end));
}

// Looks a fact up, and tells whether it is new. Facts are stored plus one.
static uint64_t *recall(struct tw_places *places, struct tw_map *map, uint32_t function)
{
	uint64_t *fact = tw_map_insert(map, function);
	if (!fact)
		*places->failed = !tw_fail_memory(places->err);
	return fact;
}

static enum tw_place_kind function_kind(struct tw_places *places, const struct tw_place *place)
{
	if (place->size > THUNK_BYTES || place->guessed)
		return TW_PLACE_FUNCTION;
	uint64_t *kind = recall(places, &places->kinds, place->function);
	if (kind && !*kind)
		*kind = 1 + (is_thunk(place) ? TW_PLACE_THUNK : TW_PLACE_FUNCTION);
	return kind ? *kind - 1 : TW_PLACE_FUNCTION;
}

static void fill(struct tw_places *places, const struct tw_view *view, uint64_t address,
		 struct tw_place *out)
{
	*out = (struct tw_place){ .address = address,
				  .view = view,
				  .low = address,
				  .size = 1,
				  .function = TW_FUNCTION_UNKNOWN,
				  .guessed = true };
	struct tw_location location = tw_view_locate(view, address);
	uint32_t index = location.image ? tw_image_symbol_at(location.image, location.address)
					: TW_NO_SYMBOL;
	if (index == TW_NO_SYMBOL)
		return;
	uint32_t count;
	const struct tw_symbol *symbol = &tw_image_symbols(location.image, &count)[index];
	out->image = location.image;
	out->bias = address - location.address;
	out->low = symbol->address + out->bias;
	out->size = symbol->size;
	out->guessed = symbol->guessed;
	out->is_entry = address == out->low && symbol->kind != TW_SYMBOL_COLD;

	enum tw_place_kind kind = TW_PLACE_STUB;
	const char *zone = tw_zone_of_marker(symbol->name, &kind);
	if (zone)
		*places->failed |= !tw_functions_add_named(places->functions, zone, &out->function,
							   places->err);
	else if (symbol->kind != TW_SYMBOL_STUB)
		*places->failed |= !tw_functions_add_symbol(places->functions, location.image,
							    index, &out->function, places->err);
	if (symbol->kind == TW_SYMBOL_PLT)
		kind = TW_PLACE_PLT;
	else if (symbol->kind == TW_SYMBOL_COLD)
		kind = symbol->owner == index ? TW_PLACE_ORPHAN : TW_PLACE_FUNCTION;
	else if (symbol->kind == TW_SYMBOL_FUNCTION && !zone)
		kind = function_kind(places, out);
	out->kind = kind;
}

static void make_room(struct tw_places *places)
{
	struct tw_place *old = places->table;
	size_t count = (size_t)1 << places->bits;
	if (places->bits == MOST_BITS || !make_table(places, places->bits + 1)) {
		memset(old, 0, count * sizeof(*old));
		places->len = 0;
		return;
	}
	for (size_t i = 0; i < count; i++)
		if (old[i].view)
			*tw_place_probe(places, old[i].address) = old[i];
	free(old);
}

const struct tw_place *tw_places_search(struct tw_places *places, const struct tw_view *view,
					uint64_t address)
{
	if (places->len >= (1U << places->bits) / 4)
		make_room(places);
	struct tw_place *place = tw_place_probe(places, address);
	places->len += !place->view;
	if (place->view != view)
		fill(places, view, address, place);
	return place;
}

static enum tw_habit find_habit(const struct tw_place *place)
{
	enum tw_habit habit = TW_HABIT_KEEPS_STACK;
	struct tw_instruction instruction;
	for (uint64_t at = place->low;
	     at - place->low < place->size && decode(place, at, &instruction);
	     at += instruction.len) {
		if (!instruction.loads_sp)
			continue;
		if (tw_image_frame_size(place->image, at - place->bias) != TW_FRAME_NOT_BY_SP)
			return TW_HABIT_SWITCHES;
		habit = TW_HABIT_LOADS_SP;
	}
	return habit;
}

static enum tw_habit recall_habit(struct tw_places *places, const struct tw_place *place)
{
	if (place->kind != TW_PLACE_FUNCTION || !place->image || place->size > SWITCH_BYTES)
		return TW_HABIT_KEEPS_STACK;
	uint64_t *habit = recall(places, &places->habits, place->function);
	if (habit && !*habit)
		*habit = 1 + find_habit(place);
	return habit ? *habit - 1 : TW_HABIT_KEEPS_STACK;
}

enum tw_habit tw_place_habit(struct tw_places *places, const struct tw_place *place)
{
	enum tw_habit habit = recall_habit(places, place);
	struct tw_place *start = tw_place_probe(places, place->low);
	if (start->view == place->view)
		start->never_switches = habit != TW_HABIT_SWITCHES;
	return habit;
}
