#include "decoder/callstack/code_cache.h"

#include "base/table.h"
#include "decoder/callstack/kernel_code.h"
#include "image/elf/unwind.h"
#include "image/instruction.h"
#include "image/symbols/zones.h"

#include <string.h>

enum {
	FIRST_BITS = 8,
	MAX_BITS = 18, // 16 MiB; a table that would need more starts over
	THUNK_BYTES = 64,
	THUNK_INSTRUCTIONS = 4,
	SWITCH_BYTES = 16 << 10, // the unwinder's largest function is a quarter of this
};

// Leaves the old table to the caller.
static bool make_table(struct tw_code_cache *cache, unsigned bits)
{
	size_t size = sizeof(*cache->table) << bits;
	struct tw_code_info *table = tw_table_alloc(size);
	if (!table)
		return false;
	cache->table = memset(table, 0, size);
	cache->bits = bits;
	return true;
}

void tw_code_cache_init(struct tw_code_cache *cache, struct tw_functions *functions,
			struct tw_builder *builder)
{
	*cache = (struct tw_code_cache){ .functions = functions, .builder = builder };
	tw_builder_check(builder, make_table(cache, FIRST_BITS));
}

void tw_code_cache_free(struct tw_code_cache *cache)
{
	free(cache->table);
	tw_map_free(&cache->kinds);
	tw_map_free(&cache->sp_uses);
}

static bool decode(const struct tw_code_info *info, uint64_t address, struct tw_instruction *out)
{
	size_t len;
	const uint8_t *code =
		info->image ? tw_image_code(info->image, address - info->bias, &len) : NULL;
	return code && tw_instruction_decode(code, len, address,
					     tw_image_is_32bit(info->image) ? 32 : 64, out);
}

bool tw_code_writes_top(const struct tw_code_info *info)
{
	struct tw_instruction instruction;
	return decode(info, info->address, &instruction) && instruction.writes_top;
}

bool tw_code_is_thunk(const struct tw_code_info *info)
{
	struct tw_instruction instruction;
	bool first = true, pushed = false;
	uint64_t at = info->low;
	for (int i = 0; i < THUNK_INSTRUCTIONS && decode(info, at, &instruction); i++) {
		at += instruction.len;
		if (instruction.kind == TW_INSN_CALL)
			return first && instruction.target > at &&
			       instruction.target - info->low < info->size;
		if (instruction.kind != TW_INSN_PLAIN)
			return instruction.kind == TW_INSN_RETURN && pushed;
		first &= instruction.is_filler;
		pushed = instruction.writes_top;
	}
	return false;
}

const char *tw_zone_of_marker(const char *symbol, enum tw_code_kind *kind)
{
	const char *zone = symbol ? tw_zone_of(symbol) : NULL;
	if (zone)
		*kind = tw_zone_marked(symbol, TW_ZONE_BEGINS) ? TW_CODE_ZONE_BEGIN
							       : TW_CODE_ZONE_END;
	return zone;
}

// A function's entry in a memo, which holds a value plus one, or 0 if that is not known yet.
static uint64_t *memo(struct tw_code_cache *cache, struct tw_map *map, uint32_t function)
{
	uint64_t *entry = tw_map_insert(map, function);
	tw_builder_check(cache->builder, entry);
	return entry;
}

static enum tw_code_kind function_kind(struct tw_code_cache *cache, const struct tw_code_info *info)
{
	if (info->size > THUNK_BYTES || info->guessed)
		return TW_CODE_FUNCTION;
	uint64_t *kind = memo(cache, &cache->kinds, info->function);
	if (kind && !*kind)
		*kind = 1 + (tw_code_is_thunk(info) ? TW_CODE_THUNK : TW_CODE_FUNCTION);
	return kind ? *kind - 1 : TW_CODE_FUNCTION;
}

static void fill(struct tw_code_cache *cache, const struct tw_view *view, uint64_t address,
		 struct tw_code_info *out)
{
	*out = (struct tw_code_info){ .address = address,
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
	out->part = symbol->part;
	out->lacks_tail_calls = symbol->lacks_tail_calls;
	out->is_entry = address == out->low && symbol->kind != TW_SYMBOL_COLD &&
			!(symbol->unnamed && tw_image_is_generated(out->image));

	bool in_kernel = tw_is_kernel_address(address);
	if (in_kernel && tw_is_kernel_entry_code(symbol->name)) {
		out->function = TW_FUNCTION_KERNEL;
		out->is_entry = false;
		return;
	}
	enum tw_code_kind kind = TW_CODE_STUB;
	const char *zone = tw_zone_of_marker(symbol->name, &kind);
	if (zone)
		cache->builder->failed |= !tw_functions_add_named(
			cache->functions, zone, &out->function, cache->builder->err);
	else if (symbol->kind != TW_SYMBOL_STUB)
		cache->builder->failed |=
			!tw_functions_add_symbol(cache->functions, location.image, index,
						 &out->function, cache->builder->err);
	if (symbol->kind == TW_SYMBOL_PLT)
		kind = TW_CODE_PLT;
	else if (symbol->kind == TW_SYMBOL_COLD)
		kind = symbol->owner == index ? TW_CODE_UNOWNED_COLD : TW_CODE_FUNCTION;
	else if (in_kernel && tw_is_kernel_thunk(symbol->name))
		kind = TW_CODE_THUNK;
	else if (symbol->kind == TW_SYMBOL_FUNCTION && !zone)
		kind = function_kind(cache, out);
	out->kind = kind;
}

void tw_code_cache_clear(struct tw_code_cache *cache)
{
	memset(cache->table, 0, sizeof(*cache->table) << cache->bits);
	cache->len = 0;
}

static void make_room(struct tw_code_cache *cache)
{
	struct tw_code_info *old = cache->table;
	size_t count = (size_t)1 << cache->bits;
	if (cache->bits == MAX_BITS || !make_table(cache, cache->bits + 1)) {
		tw_code_cache_clear(cache);
		return;
	}
	for (size_t i = 0; i < count; i++)
		if (old[i].view)
			*tw_code_cache_probe(cache, old[i].address) = old[i];
	free(old);
}

const struct tw_code_info *tw_code_cache_search(struct tw_code_cache *cache,
						const struct tw_view *view, uint64_t address)
{
	if (cache->len >= (1U << cache->bits) / 4)
		make_room(cache);
	struct tw_code_info *info = tw_code_cache_probe(cache, address);
	cache->len += !info->view;
	if (info->view != view)
		fill(cache, view, address, info);
	return info;
}

static enum tw_sp_use find_sp_use(const struct tw_code_info *info)
{
	bool loads = false, lacks_unwind_info = false, calls = false;
	struct tw_instruction instruction;
	for (uint64_t at = info->low; at - info->low < info->size && decode(info, at, &instruction);
	     at += instruction.len) {
		calls |= instruction.kind == TW_INSN_CALL ||
			 instruction.kind == TW_INSN_INDIRECT_CALL;
		if (!instruction.loads_sp)
			continue;
		int64_t frame_size = tw_image_frame_size(info->image, at - info->bias);
		if (frame_size >= 0)
			return TW_SP_SWITCHED;
		loads = true;
		lacks_unwind_info |= frame_size == TW_FRAME_UNKNOWN;
	}
	// Without unwind information, a switch is told by calling nothing. V8's code aligns the
	// stack for its calls, and then loads the old pointer.
	if (lacks_unwind_info && (!calls || info->guessed))
		return TW_SP_SWITCHED;
	return loads ? TW_SP_LOADED : TW_SP_KEPT;
}

static enum tw_sp_use memoized_sp_use(struct tw_code_cache *cache, const struct tw_code_info *info)
{
	// The kernel has several stacks, but no fibers.
	if (info->kind != TW_CODE_FUNCTION || !info->image || info->size > SWITCH_BYTES ||
	    tw_is_kernel_address(info->address))
		return TW_SP_KEPT;
	uint64_t *sp_use = memo(cache, &cache->sp_uses, info->function);
	if (sp_use && !*sp_use)
		*sp_use = 1 + find_sp_use(info);
	return sp_use ? *sp_use - 1 : TW_SP_KEPT;
}

enum tw_sp_use tw_code_sp_use(struct tw_code_cache *cache, const struct tw_code_info *info)
{
	enum tw_sp_use sp_use = memoized_sp_use(cache, info);
	struct tw_code_info *start = tw_code_cache_probe(cache, info->low);
	if (start->view == info->view)
		start->never_switches = sp_use != TW_SP_SWITCHED;
	return sp_use;
}
