/* ifunc.c: gives the names of an ifunc to the functions that its resolver may choose.
 *
 * The symbol `strlen` is only the resolver. What runs, and what a user means, is __strlen_avx2 or
 * another variant, which a stripped library does not name at all. */
#include "image/symbols/table.h"

// A resolver is a few comparisons, and has a few names.
enum { MAX_RESOLVER_BYTES = 1024, MAX_NAMES = 16 };

// The address that a `lea x(%rip),%reg` or a `mov $x,%reg` at the cursor loads, or 0.
static uint64_t address_loaded(struct tw_cursor code, uint64_t base)
{
	uint8_t opcode = (uint8_t)tw_cursor_le(&code, 1);
	if ((opcode & 0xf8) == 0xb8)
		return tw_cursor_le(&code, 4);
	if (opcode != 0x8d || (tw_cursor_le(&code, 1) & 0xc7) != 0x05)
		return 0;
	uint64_t distance = (uint64_t)(int32_t)tw_cursor_le(&code, 4);
	return code.overrun ? 0 : base + code.pos + distance;
}

// Only the first `sorted` aliases are in order; new ones are appended.
static bool copy_names(struct tw_symbol_table *table, size_t sorted,
		       const struct tw_symbol *resolver, struct tw_symbol *chosen)
{
	if (chosen->unnamed) {
		chosen->name = resolver->name;
		chosen->unnamed = false;
	} else if (!tw_vec_push(&table->aliases,
				(struct tw_alias){ chosen->address, resolver->name })) {
		return false;
	}
	size_t at = tw_count_up_to(table->aliases.items, sorted, sizeof(struct tw_alias),
				   resolver->address);
	for (size_t copied = 0; copied < MAX_NAMES && at-- > 0; copied++) {
		struct tw_alias alias = table->aliases.items[at];
		if (alias.address != resolver->address)
			break;
		alias.address = chosen->address;
		if (!tw_vec_push(&table->aliases, alias))
			return false;
	}
	return true;
}

bool tw_link_ifuncs(struct tw_image *image, struct tw_symbol_table *table)
{
	size_t sorted = table->aliases.len;
	tw_vec_each(resolver, &table->symbols) {
		if (!resolver->resolver || resolver->unnamed)
			continue;
		struct tw_cursor code = tw_symbol_code(image, resolver);
		for (; code.pos < TW_MIN(code.len, MAX_RESOLVER_BYTES); code.pos++) {
			uint64_t address = address_loaded(code, resolver->address);
			struct tw_symbol *chosen =
				address ? tw_symbol_table_entry(table, address) : NULL;
			if (chosen && !chosen->resolver && chosen->kind == TW_SYMBOL_FUNCTION &&
			    !copy_names(table, sorted, resolver, chosen))
				return false;
		}
	}
	if (table->aliases.len > sorted)
		tw_vec_sort_by_address(&table->aliases);
	return true;
}
