#include "decoder/callstack/reachability.h"

#include "base/cleanup.h"
#include "image/elf/code.h"
#include "image/elf/elf_file.h"
#include "image/elf/unwind.h"
#include "image/instruction.h"
#include "image/symbols/symbols.h"

enum { MAX_INSTRUCTIONS = 1 << 16 };

struct path_search {
	struct tw_image *image;
	uint64_t start;
	uint32_t owner; // the function's symbol
	struct tw_map visited;
	TW_VEC(uint64_t) pending;
	unsigned found;
};

static void free_search(struct path_search *search)
{
	tw_map_free(&search->visited);
	tw_vec_free(&search->pending);
}

// Follows one path until it ends, jumps, or joins another. False if that cannot be done.
static bool follow_path(struct path_search *search, uint64_t address)
{
	uint32_t count, index = tw_image_symbol_at(search->image, address);
	if (index == TW_NO_SYMBOL)
		return false;
	const struct tw_symbol *symbol = &tw_image_symbols(search->image, &count)[index];
	if (symbol->owner != search->owner)
		search->found |= TW_REACH_TAIL_CALL;
	if (symbol->kind == TW_SYMBOL_PLT) {
		search->found |= TW_REACH_RETURN | TW_REACH_TAIL_CALL;
		return true;
	}
	// A path that runs off the end has called a function that never returns.
	while (address - symbol->address < symbol->size - symbol->padding &&
	       !tw_map_find(&search->visited, address)) {
		size_t len;
		const uint8_t *code = tw_image_code(search->image, address, &len);
		struct tw_instruction instruction;
		if (!code || search->visited.len == MAX_INSTRUCTIONS ||
		    !tw_map_set(&search->visited, address, true) ||
		    !tw_instruction_decode(code, len, address,
					   tw_image_is_32bit(search->image) ? 32 : 64,
					   &instruction))
			return false;
		address += instruction.len;
		switch (instruction.kind) {
		case TW_INSN_CALL:
		case TW_INSN_INDIRECT_CALL:
			if (address == search->start || (instruction.kind == TW_INSN_CALL &&
							 instruction.target == search->start))
				search->found |= TW_REACH_AGAIN;
			uint64_t landing_pad = tw_image_landing_pad_for(search->image, address);
			if (landing_pad && !tw_vec_push(&search->pending, landing_pad))
				return false;
			break;
		case TW_INSN_CONDITIONAL:
			if (!tw_vec_push(&search->pending, instruction.target))
				return false;
			break;
		case TW_INSN_JUMP:
			return tw_vec_push(&search->pending, instruction.target);
		case TW_INSN_RETURN:
			search->found |= TW_REACH_RETURN;
			return true;
		case TW_INSN_INDIRECT_JUMP:
		case TW_INSN_FAR:
			return false;
		default:
			if (instruction.traps)
				return true;
		}
	}
	return true;
}

static unsigned search_paths(struct tw_function function, uint64_t address)
{
	// The image of generated code holds just one of its versions.
	if (!function.image || function.symbol == TW_NO_SYMBOL ||
	    tw_image_is_generated(function.image))
		return TW_REACH_ALL;
	tw_cleanup(free_search) struct path_search search = {
		.image = function.image,
		.start = address ? address : function.address,
		.owner = function.symbol,
	};
	// The call before a return address may also be left by an exception, and be retried.
	uint64_t landing_pad = address ? tw_image_landing_pad_for(function.image, address) : 0;
	bool followed = follow_path(&search, search.start) &&
			(!landing_pad || follow_path(&search, landing_pad));
	while (followed && search.pending.len && search.found != TW_REACH_ALL)
		followed = follow_path(&search, search.pending.items[--search.pending.len]);
	return followed ? search.found : TW_REACH_ALL;
}

unsigned tw_reachable(struct tw_reachability *memo, uint32_t function, uint64_t address)
{
	uint64_t *known = tw_map_insert(&memo->known, (uint64_t)function << 32 | (uint32_t)address);
	if (known && !*known)
		*known = 1 + search_paths(tw_functions_get(memo->functions, function), address);
	return known ? *known - 1 : TW_REACH_ALL;
}
