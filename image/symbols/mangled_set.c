#include "image/symbols/mangled_set.h"

#include "image/symbols/byte_match.h"
#include "image/symbols/demangle.h"

#include <ctype.h>

// After this many, it is cheaper to have demangled everything.
enum { MAX_SEARCHES = 1000 };

// Two bits of a filter.
struct filter_bits {
	uint8_t first, second;
};

// For the last digit of an identifier's length, and its first two characters.
static struct filter_bits bits_for(unsigned digit, const char *identifier)
{
	uint32_t hash =
		(digit << 16 | (uint8_t)identifier[0] << 8 | (uint8_t)identifier[1]) * 0x9e3779b1u;
	return (struct filter_bits){ hash >> 24, hash >> 16 };
}

static void add_identifier(struct tw_mangled_group *group, uint64_t member, struct filter_bits bits)
{
	group->filters[bits.first] |= member;
	group->filters[bits.second] |= member;
}

// False if the name may hold identifiers that are not spelled out after their lengths.
static bool add_identifiers(struct tw_mangled_group *group, uint64_t member, const char *name)
{
	size_t len = strlen(name);
	if (!tw_name_is_mangled(name)) {
		if (!len || strpbrk(name, " (<:["))
			return false;
		add_identifier(group, member, bits_for(len % 10, name));
		return true;
	}
	// Other manglings may put something between the length and the identifier.
	if (name[1] != 'Z')
		return false;
	for (size_t first = 0; first < len - 1; first += TW_MATCH_BLOCK) {
		uint8_t last[TW_MATCH_BLOCK];
		const uint8_t *block = tw_whole_block(name + first, len - 1 - first, last);
		// The 32 characters from ' ' on are digits and punctuation.
		for (uint64_t found = tw_match_block(block, 0xe0, ' '); found; found &= found - 1) {
			const char *at = name + first + __builtin_ctzll(found);
			if (*at >= '0' && *at <= '9')
				add_identifier(group, member, bits_for(*at - '0', at + 1));
			else if (*at == '$' || (*at == '.' && at[1] == '.')) // Rust's escapes
				return false;
		}
	}
	return true;
}

bool tw_mangled_set_add(struct tw_mangled_set *set, const char *name)
{
	enum { GROUP = TW_COUNT(set->groups.items->names) };
	if (!tw_vec_fill(&set->groups, set->added / GROUP + 1))
		return false;
	struct tw_mangled_group *group = tw_vec_last(&set->groups);
	size_t index = set->added++ % GROUP;
	uint64_t member = 1ULL << index;
	group->names[index] = name;
	group->present |= member;
	if (!add_identifiers(group, member, name))
		group->unfiltered |= member;
	return true;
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
	size_t len = tw_substring_len(scope);
	bool all = !is_spelled_out(scope) || set->searches++ >= MAX_SEARCHES;
	bool filtered = !all && len >= 2;
	struct filter_bits bits =
		filtered ? bits_for(len % 10, scope.start) : (struct filter_bits){ 0 };
	tw_vec_each(group, &set->groups) {
		uint64_t found = group->present;
		if (filtered)
			found &= (group->filters[bits.first] & group->filters[bits.second]) |
				 group->unfiltered;
		for (; found; found &= found - 1) {
			const char *name = group->names[__builtin_ctzll(found)];
			if (all || memmem(name, strlen(name), scope.start, len)) {
				group->present &= ~(found & -found);
				take(context, name);
			}
		}
	}
}
