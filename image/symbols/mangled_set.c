#include "image/symbols/mangled_set.h"

#include "image/symbols/demangle.h"

#include <ctype.h>

// After this many, it is cheaper to have demangled everything.
enum { MAX_SEARCHES = 1000 };

#define ANY_IDENTIFIER (~(tw_identifier_filter)0)

// For the last digit of an identifier's length, and its first two characters.
static tw_identifier_filter filter_bits(unsigned digit, const char *identifier)
{
	uint32_t hash =
		(digit << 16 | (uint8_t)identifier[0] << 8 | (uint8_t)identifier[1]) * 0x9e3779b1u;
	tw_identifier_filter bit = 1;
	return bit << (hash >> 25) | bit << (hash >> 18 & 127) | bit << (hash >> 11 & 127);
}

static tw_identifier_filter filter_of(const char *name)
{
	if (!tw_name_is_mangled(name))
		return strpbrk(name, " (<:[") || !*name ? ANY_IDENTIFIER
							: filter_bits(strlen(name) % 10, name);
	// Other manglings may put something between the length and the identifier.
	if (name[1] != 'Z')
		return ANY_IDENTIFIER;
	tw_identifier_filter filter = 0;
	for (const char *at = name; at[1]; at++) {
		if (*at == '$' || (*at == '.' && at[1] == '.')) // Rust's escapes
			return ANY_IDENTIFIER;
		if (*at >= '0' && *at <= '9')
			filter |= filter_bits(*at - '0', at + 1);
	}
	return filter;
}

bool tw_mangled_set_add(struct tw_mangled_set *set, const char *name)
{
	return tw_vec_push(&set->names, (struct tw_mangled_name){ name, filter_of(name) });
}

// Not so for an operator, a lambda, or a class of which the mangling has an abbreviation.
static bool is_spelled_out(struct tw_substring scope)
{
	for (const char *at = scope.start; at < scope.end; at++)
		if (!isalnum((unsigned char)*at) && *at != '_')
			return false;
	return tw_substring_len(scope) && !tw_substring_begins(scope, "basic_") &&
	       !tw_substring_begins(scope, "allocator");
}

void tw_mangled_set_take(struct tw_mangled_set *set, struct tw_substring scope,
			 void (*take)(void *context, const char *name), void *context)
{
	scope.start += tw_substring_begins(scope, "~");
	size_t len = tw_substring_len(scope), kept = 0;
	bool all = !is_spelled_out(scope) || set->searches++ >= MAX_SEARCHES;
	tw_identifier_filter wanted = all || len < 2 ? 0 : filter_bits(len % 10, scope.start);
	tw_vec_each(entry, &set->names) {
		if ((entry->identifiers & wanted) == wanted &&
		    (all || memmem(entry->name, strlen(entry->name), scope.start, len)))
			take(context, entry->name);
		else
			set->names.items[kept++] = *entry;
	}
	set->names.len = kept;
}
