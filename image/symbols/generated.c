/* generated.c: the one symbol of an image that holds a function from a JIT compiler. */
#include "image/symbols/table.h"

static bool add_alias(struct tw_image *image, struct tw_symbol_table *table, const char *name,
		      size_t len)
{
	struct tw_alias alias = { image->raw.address,
				  tw_image_own_string(image, strndup(name, len)) };
	return !len || tw_vec_push(&table->aliases, alias);
}

// V8 writes "JS:*parse /app/main.js:3:15". The sign tells the tier: interpreted, baseline, Maglev
// or Turbofan. It is dropped, since all tiers are one function.
static bool name_v8_function(struct tw_image *image, struct tw_symbol_table *table,
			     struct tw_symbol *symbol)
{
	static const char *const tags[] = { "JS:", "LazyCompile:", "Function:",
					    "InterpretedFunction:" };
	for (size_t i = 0; i < TW_COUNT(tags); i++) {
		if (strncmp(symbol->name, tags[i], strlen(tags[i])) != 0)
			continue;
		const char *plain = symbol->name + strlen(tags[i]);
		plain += strspn(plain, "~^+*'");
		symbol->lacks_tail_calls = true;
		symbol->name = tw_image_own_string(image, tw_asprintf("JS:%s", plain));
		return add_alias(image, table, plain, strcspn(plain, " "));
	}
	return true;
}

bool tw_build_generated_symbol(struct tw_image *image, struct tw_symbol_table *table)
{
	const char *name = image->raw.function;
	// CPython writes "py::Parser.parse:/app/main.py".
	if (name && !strncmp(name, "py::", 4) &&
	    !add_alias(image, table, name + 4, strcspn(name + 4, ":")))
		return false;
	struct tw_symbol symbol = { .address = image->raw.address,
				    .size = image->raw.size,
				    .name = name ? name : "[unnamed JIT code]",
				    .unnamed = !name,
				    .guessed = !name };
	return name_v8_function(image, table, &symbol) && tw_vec_push(&table->symbols, symbol);
}
