#include "decoder/functions.h"

#include "base/map.h"

#include <string.h>

struct entry {
	struct tw_function function;
	char *name; // of one that is known only by name
	const char *image_name;
};

struct tw_functions {
	TW_VEC(struct entry) entries;
	struct tw_map numbers; // by a hash of what tells functions apart
	bool expects_lines;
};

#define GAPS(X) \
	X(TW_GAP_NONE, "none") \
	X(TW_GAP_OVERFLOW, "overflow") \
	X(TW_GAP_LOST, "trace lost") \
	X(TW_GAP_MISSING_IMAGE, "missing image") \
	X(TW_GAP_JIT, "JIT code") \
	X(TW_GAP_UNMAPPED, "unknown mapping") \
	X(TW_GAP_BAD_TRACE, "bad trace") \
	X(TW_GAP_FILTERED, "not traced")

const char *tw_gap_name(enum tw_gap gap)
{
#define CAUSE(gap, text) [gap] = text,
	static const char *const names[TW_GAP_KINDS] = { GAPS(CAUSE) };
	return names[gap];
}

static const char *const fixed_names[TW_FUNCTION_FIRST] = { [TW_FUNCTION_KERNEL] = "[kernel]",
							    [TW_FUNCTION_OFF_CPU] = "[off-cpu]",
							    [TW_FUNCTION_HELD] =
								    "[held by tickwise]",
							    [TW_FUNCTION_UNKNOWN] = "[unknown]",
#define GAP_SPAN(gap, text) [TW_FUNCTION_GAP + gap] = "[gap: " text "]",
							    GAPS(GAP_SPAN) };

bool tw_functions_create(struct tw_functions **out, struct tw_error *err)
{
	struct tw_functions *functions = *out = calloc(1, sizeof(*functions));
	if (!functions || !tw_vec_fill(&functions->entries, TW_FUNCTION_FIRST))
		return tw_fail_memory(err);
	tw_vec_each(entry, &functions->entries)
		entry->function.symbol = TW_NO_SYMBOL;
	return true;
}

void tw_functions_destroy(struct tw_functions **functions)
{
	if (!*functions)
		return;
	tw_vec_each(entry, &(*functions)->entries)
		free(entry->name);
	tw_vec_free(&(*functions)->entries);
	tw_map_free(&(*functions)->numbers);
	free(*functions);
	*functions = NULL;
}

static uint64_t hash_text(const char *text)
{
	return text ? tw_hash_bytes(text, strlen(text)) : 0;
}

static bool add(struct tw_functions *functions, const uint64_t identity[4],
		struct tw_function function, uint32_t *out, struct tw_error *err)
{
	uint64_t *number =
		tw_map_insert(&functions->numbers, tw_hash_bytes(identity, 4 * sizeof(*identity)));
	if (!number ||
	    (!*number && !tw_vec_push(&functions->entries, (struct entry){ .function = function })))
		return tw_fail_memory(err);
	if (!*number) {
		*number = functions->entries.len - 1;
		if (functions->expects_lines && function.image)
			tw_image_prefetch_debug_info(function.image);
	}
	*out = *number;
	return true;
}

bool tw_functions_add_symbol(struct tw_functions *functions, struct tw_image *image,
			     uint32_t symbol, uint32_t *out, struct tw_error *err)
{
	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	if (symbol >= count) {
		*out = TW_FUNCTION_UNKNOWN;
		return true;
	}
	symbol = symbols[symbol].owner;
	uint64_t identity[4] = { (uintptr_t)image, symbol };
	// Generated code stays one function when it is moved, patched or compiled again.
	if (tw_image_is_generated(image)) {
		identity[0] = hash_text(tw_image_name(image));
		identity[1] = hash_text(symbols[symbol].name);
	}
	return add(functions, identity,
		   (struct tw_function){ image, symbols[symbol].address, symbol, NULL }, out, err);
}

bool tw_functions_add_inlined(struct tw_functions *functions, struct tw_image *image,
			      const struct tw_inlined *inlined, uint32_t *out, struct tw_error *err)
{
	// Units spell one header's path differently, so only its last part tells files apart.
	const char *file = inlined->declared.file ? basename(inlined->declared.file) : NULL;
	const uint64_t identity[4] = { (uintptr_t)image, hash_text(inlined->name), hash_text(file),
				       inlined->declared.line };
	return add(functions, identity,
		   (struct tw_function){ image, inlined->entry, TW_NO_SYMBOL, inlined }, out, err);
}

bool tw_functions_add_named(struct tw_functions *functions, const char *name, uint32_t *out,
			    struct tw_error *err)
{
	const uint64_t identity[4] = { 0, hash_text(name) };
	if (!add(functions, identity, (struct tw_function){ .symbol = TW_NO_SYMBOL }, out, err))
		return false;
	struct entry *entry = &functions->entries.items[*out];
	return entry->name || (entry->name = strdup(name)) || tw_fail_memory(err);
}

void tw_functions_place_named(struct tw_functions *functions, uint32_t function,
			      const char *image_name)
{
	functions->entries.items[function].image_name = image_name;
}

uint32_t tw_functions_count(const struct tw_functions *functions)
{
	return functions->entries.len;
}

struct tw_function tw_functions_get(const struct tw_functions *functions, uint32_t function)
{
	return functions->entries.items[function].function;
}

const char *tw_function_name(struct tw_functions *functions, uint32_t function)
{
	const struct entry *entry = &functions->entries.items[function];
	if (function < TW_FUNCTION_FIRST)
		return fixed_names[function];
	if (entry->function.inlined)
		return entry->function.inlined->name;
	if (entry->function.image)
		return tw_image_symbol_name(entry->function.image, entry->function.symbol);
	return entry->name ? entry->name : "";
}

const char *tw_function_image_name(const struct tw_functions *functions, uint32_t function)
{
	const struct entry *entry = &functions->entries.items[function];
	if (entry->function.image)
		return tw_image_name(entry->function.image);
	return entry->image_name ? entry->image_name : "";
}

bool tw_function_is_kernel(const struct tw_functions *functions, uint32_t function)
{
	const struct tw_image *image = functions->entries.items[function].function.image;
	return image && tw_image_is_kernel(image);
}

bool tw_function_line(struct tw_functions *functions, uint32_t function, struct tw_line *out)
{
	struct tw_function known = tw_functions_get(functions, function);
	if (known.inlined) {
		*out = known.inlined->declared;
		return out->file != NULL;
	}
	if (!known.image || !tw_image_line_at(known.image, known.address, out))
		return false;
	// A function that starts with inlined code has that code's line at its entry.
	uint64_t end;
	for (const struct tw_inlined *copy = tw_image_inlined_at(known.image, known.address, &end);
	     copy; copy = copy->parent)
		if (copy->called_from.file)
			*out = copy->called_from;
	return true;
}

void tw_functions_expect_lines(struct tw_functions *functions)
{
	functions->expects_lines = true;
}

bool tw_function_matches(struct tw_functions *functions, uint32_t function, const char *func)
{
	struct tw_function known = tw_functions_get(functions, function);
	if (known.inlined)
		return tw_inlined_matches(known.inlined, func) ||
		       (known.inlined->linkage_name &&
			tw_name_matches(known.inlined->linkage_name, func));
	if (known.image)
		return tw_image_symbol_matches(known.image, known.symbol, func);
	const char *name = tw_function_name(functions, function);
	// "[kernel]" is a name, and no glob selects it.
	return !strcmp(name, func) || (*name != '[' && tw_name_matches(name, func));
}
