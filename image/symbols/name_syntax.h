/* name_syntax.h: splits a demangled C++ or Rust name into its parts. Private to image/symbols.
 *
 * Any text gives some result, in time that is linear in its length. */
#pragma once

#include <stdbool.h>
#include <string.h>

// Stands for what a short name leaves out.
#define TW_ELLIPSIS "…"

enum {
	TW_MAX_NAME_SCOPES = 16,
	TW_MAX_LIST_DEPTH = 12, // lists that are nested deeper count as plain text
};

struct tw_substring {
	const char *start, *end; // both null for a part that is absent
};

static inline struct tw_substring tw_substring_of(const char *text)
{
	return (struct tw_substring){ text, text + strlen(text) };
}

static inline size_t tw_substring_len(struct tw_substring text)
{
	return (size_t)(text.end - text.start);
}

static inline bool tw_substring_begins(struct tw_substring text, const char *prefix)
{
	return tw_substring_len(text) >= strlen(prefix) &&
	       memcmp(text.start, prefix, strlen(prefix)) == 0;
}

// What is between a list's brackets.
static inline struct tw_substring tw_list_contents(struct tw_substring list)
{
	return (struct tw_substring){ list.start + 1, list.end - 1 };
}

struct tw_name_scope {
	struct tw_substring name; // "push_back", "operator<<", "{lambda()#1}" or "<Vec<T> as Drop>"
	struct tw_substring arguments;  // "<int>"
	struct tw_substring parameters; // "(int const&)"
	struct tw_substring qualifiers; // " const &"; may be empty
};

struct tw_qualified_name {
	struct tw_substring prefix; // a return type, or words such as "virtual thunk to "
	struct tw_name_scope scopes[TW_MAX_NAME_SCOPES]; // the innermost ones, if there are more
	size_t len;
	struct tw_substring clone; // " [clone .isra.0]"
	bool global;               // it began with "::"
	bool irregular;            // two scopes had no "::" between them, as in Go's "p.(*T).f"
};

void tw_name_parse(struct tw_substring text, struct tw_qualified_name *out);

bool tw_is_identifier_char(char c);
bool tw_begins_with_operator(struct tw_substring text);
// Whether the text is in matching angle brackets or parentheses.
bool tw_is_list(struct tw_substring text);

// Each of these takes something off the front of `rest`, which must not be empty.

// From an opening bracket to the one that closes it, or else to the end.
struct tw_substring tw_take_group(struct tw_substring *rest);
// One of a list's items, which commas separate.
struct tw_substring tw_take_item(struct tw_substring *rest);

// A type such as "std::pair<int, int> const&" consists of tokens: a path, a list, a space, another
// path and a "&".
struct tw_name_token {
	struct tw_substring text;
	struct tw_substring unqualified; // a path without its namespaces; otherwise all of `text`
};

struct tw_name_token tw_take_token(struct tw_substring *rest);

// A hash of a full name, as "#k3f9a". It ends a short name that would otherwise be ambiguous.
struct tw_name_tag {
	char text[7];
};

struct tw_name_tag tw_name_tag_of(struct tw_substring full_name);
// Where the tag at the end of a short name begins, or null.
const char *tw_name_find_tag(const char *name);
// The "@plt" or "@resolver" at the end of a name, or else its terminating NUL.
const char *tw_name_stub_suffix(const char *name);
