/* match.c: splits both names into scopes, and compares those from the right.
 *
 * What the user leaves out (outer scopes, template arguments, parameters, the namespaces of types,
 * qualifiers, a clone's suffix) matches anything. */
#include "image/symbols/match.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/vec.h"
#include "image/symbols/demangle.h"
#include "image/symbols/name_syntax.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

static bool equal_ignoring_spaces(struct tw_substring a, struct tw_substring b)
{
	for (;; a.start++, b.start++) {
		while (a.start < a.end && *a.start == ' ')
			a.start++;
		while (b.start < b.end && *b.start == ' ')
			b.start++;
		if (a.start == a.end || b.start == b.end || *a.start != *b.start)
			return a.start == a.end && b.start == b.end;
	}
}

static bool matches_list(struct tw_substring typed, struct tw_substring list, size_t depth);

// The typed path may lack outer namespaces.
static bool matches_path(struct tw_substring typed, struct tw_substring path)
{
	size_t len = tw_substring_len(typed);
	if (len > tw_substring_len(path) || memcmp(path.end - len, typed.start, len) != 0)
		return false;
	return len == tw_substring_len(path) || (path.end - len)[-1] == ':';
}

static void skip_spaces(struct tw_substring *rest)
{
	while (tw_substring_begins(*rest, " "))
		rest->start++;
}

// NOLINTBEGIN(misc-no-recursion): TW_MAX_LIST_DEPTH bounds it
static bool matches_tokens(struct tw_substring typed, struct tw_substring type, size_t depth)
{
	for (;;) {
		skip_spaces(&typed);
		skip_spaces(&type);
		if (!tw_substring_len(typed) || !tw_substring_len(type))
			return !tw_substring_len(typed) && !tw_substring_len(type);
		struct tw_substring wanted = tw_take_token(&typed).text;
		struct tw_substring token = tw_take_token(&type).text;
		if (!(tw_is_list(wanted) ? matches_list(wanted, token, depth + 1)
					 : matches_path(wanted, token)))
			return false;
	}
}

// An ellipsis stands for one item or, at the end, for all the remaining ones.
static bool matches_list(struct tw_substring typed, struct tw_substring list, size_t depth)
{
	if (equal_ignoring_spaces(typed, list))
		return true;
	if (!tw_is_list(typed) || !tw_is_list(list) || *typed.start != *list.start ||
	    depth > TW_MAX_LIST_DEPTH)
		return false;
	typed = tw_list_contents(typed);
	list = tw_list_contents(list);
	while (tw_substring_len(typed) && tw_substring_len(list)) {
		struct tw_substring wanted = tw_take_item(&typed), item = tw_take_item(&list);
		bool elided = equal_ignoring_spaces(wanted, tw_substring_of(TW_ELLIPSIS));
		if (elided && !tw_substring_len(typed))
			return true;
		if (!elided && !matches_tokens(wanted, item, depth))
			return false;
	}
	return !tw_substring_len(typed) && !tw_substring_len(list);
}
// NOLINTEND(misc-no-recursion)

static bool matches_scope(const struct tw_name_scope *typed, const struct tw_name_scope *scope)
{
	return (equal_ignoring_spaces(typed->name, scope->name) ||
		matches_tokens(typed->name, scope->name, 0)) &&
	       (!typed->arguments.start || matches_list(typed->arguments, scope->arguments, 1)) &&
	       (!typed->parameters.start ||
		matches_list(typed->parameters, scope->parameters, 1)) &&
	       (!tw_substring_len(typed->qualifiers) ||
		equal_ignoring_spaces(typed->qualifiers, scope->qualifiers));
}

// Pops matching innermost scopes off both. True if all the typed scopes matched.
static bool drop_common(struct tw_qualified_name *typed, struct tw_qualified_name *name)
{
	while (typed->len && name->len) {
		const struct tw_name_scope *scope = &name->scopes[name->len - 1];
		if (matches_scope(&typed->scopes[typed->len - 1], scope))
			typed->len--;
		else if (!tw_substring_begins(scope->name, "(anonymous"))
			return false;
		name->len--;
	}
	return typed->len == 0 && (!typed->global || name->len == 0);
}

static bool matches_type(struct tw_qualified_name typed, struct tw_substring type)
{
	struct tw_qualified_name path;
	while (tw_substring_begins(type, "&"))
		type.start++;
	tw_name_parse(type, &path);
	return drop_common(&typed, &path);
}

// Rust puts a method in "<Type>", "<Type as Trait>" or "<impl Trait for Type>": either will do.
static bool matches_impl(const struct tw_qualified_name *typed, struct tw_substring impl)
{
	if (!tw_substring_begins(impl, "<") || tw_substring_len(impl) < 3)
		return false;
	struct tw_substring inside = { impl.start + 1, impl.end - 1 };
	for (struct tw_substring rest = inside; rest.start < rest.end;) {
		if (tw_substring_begins(rest, " as ") || tw_substring_begins(rest, " for "))
			return matches_type(*typed,
					    (struct tw_substring){ inside.start, rest.start }) ||
			       matches_type(*typed, rest);
		if (*rest.start == '<')
			tw_take_group(&rest);
		else
			rest.start++;
	}
	return matches_type(*typed, inside);
}

static bool matches(struct tw_qualified_name typed, const char *func, const char *demangled)
{
	if (strcmp(func, demangled) == 0)
		return true;
	struct tw_qualified_name name;
	tw_name_parse(tw_substring_of(demangled), &name);
	if (typed.clone.start && !equal_ignoring_spaces(typed.clone, name.clone))
		return false;
	size_t typed_len = typed.len;
	return typed_len && (drop_common(&typed, &name) ||
			     (typed.len && typed.len < typed_len && name.len &&
			      matches_impl(&typed, name.scopes[name.len - 1].name)));
}

// Go's names have dots too, so only the suffixes that compilers give to copies count.
static bool is_clone_suffix(const char *suffix)
{
	static const char *const words[] = { "cold",       "constprop", "isra",
					     "llvm",       "part",      "__uniq",
					     "localalias", "lto_priv",  "specialized" };
	if (*suffix++ != '.')
		return false;
	size_t len = strcspn(suffix, ".@");
	for (size_t i = 0; i < TW_COUNT(words); i++)
		if (len == strlen(words[i]) && memcmp(suffix, words[i], len) == 0)
			return true;
	return len > 0 && strspn(suffix, "0123456789") == len;
}

// A cheap test that avoids demangling most names: a mangled name contains its identifier verbatim,
// unless it is in std, which has abbreviations, or is not ASCII.
static bool may_be_in(const char *mangled, const struct tw_qualified_name *typed)
{
	struct tw_substring word = typed->scopes[typed->len - 1].name;
	word.start += tw_substring_begins(word, "~");
	for (const char *at = word.start; at < word.end; at++)
		if (!isalnum((unsigned char)*at) && *at != '_')
			return true;
	const char *first = mangled + strspn(mangled, "_ZNKRO");
	return (first[0] == 'S' && first[1] != 't') ||
	       tw_substring_begins(typed->scopes[0].name, "std") ||
	       memmem(mangled, strlen(mangled), word.start, tw_substring_len(word));
}

char *tw_func_next(char **rest)
{
	char *name = *rest, *end = name ? strstr(name, TW_FUNC_SEPARATOR) : NULL;
	*rest = end ? end + strlen(TW_FUNC_SEPARATOR) : NULL;
	if (end)
		*end = '\0';
	return name;
}

bool tw_func_is_glob(const char *func)
{
	const char *bracket = *func == '[' ? strchr(func, ']') : NULL;
	if (!strpbrk(func, "*?[") || (bracket && !bracket[1]) || tw_func_is_tagged(func))
		return false; // "[kernel]" is a name
	bool has_wildcard = false;
	for (struct tw_substring rest = tw_substring_of(func); rest.start < rest.end;) {
		bool starts_word = rest.start == func || !tw_is_identifier_char(rest.start[-1]);
		if (starts_word && tw_begins_with_operator(rest))
			break;
		if (*rest.start == ' ') // after a return type, or before a qualifier
			return false;
		if (strchr("(<", *rest.start) || tw_substring_begins(rest, "[abi:"))
			tw_take_group(&rest);
		else
			has_wildcard |= !!strchr("*?[", *rest.start++);
	}
	return has_wildcard;
}

bool tw_func_is_pattern(const char *func)
{
	return strstr(func, TW_FUNC_SEPARATOR) || tw_func_is_glob(func);
}

// A glob sees the name's scopes, less any outer ones, without template arguments and parameters.
static bool glob_matches(const char *name, const char *glob)
{
	size_t len = tw_name_unversioned_len(name);
	tw_cleanup(tw_free) char *demangled =
		tw_name_is_mangled(name) ? tw_demangle(name, len) : NULL;
	for (size_t i = 0; i < len; i++)
		if (is_clone_suffix(name + i))
			len = i;
	struct tw_qualified_name path;
	tw_name_parse(demangled ? tw_substring_of(demangled)
				: (struct tw_substring){ name, name + len },
		      &path);
	bool global = !strncmp(glob, "::", 2);
	tw_cleanup(tw_buffer_free) struct tw_buffer text = { 0 };
	for (size_t first = 0; first < (global ? 1 : path.len); first++) {
		text.len = 0;
		for (size_t i = first; i < path.len; i++)
			tw_buffer_format(&text, "%s%.*s", i > first || global ? "::" : "",
					 (int)tw_substring_len(path.scopes[i].name),
					 path.scopes[i].name.start);
		if (text.len && !text.failed && !fnmatch(glob, (char *)text.data, 0))
			return true;
	}
	return false;
}

static bool plain_name_matches(const char *name, const char *func)
{
	const char *bare = strncmp(func, "::", 2) == 0 ? func + 2 : func;
	size_t len = strlen(bare);
	if (len && strncmp(name, bare, len) == 0 &&
	    (name[len] == '\0' || name[len] == '@' || is_clone_suffix(name + len)))
		return true;
	bool mangled = tw_name_is_mangled(name);
	if (!mangled && !strpbrk(name, ":(<"))
		return false;
	struct tw_qualified_name typed;
	tw_name_parse(tw_substring_of(func), &typed);
	if (!mangled)
		return matches(typed, func, name);
	if (typed.len == 0 || !may_be_in(name, &typed))
		return false;
	tw_cleanup(tw_free) char *demangled = tw_demangle(name, tw_name_unversioned_len(name));
	return demangled && matches(typed, func, demangled);
}

// The tag decides. The word that FUNC begins with rules out a chance match of the hash.
static bool tagged_name_matches(const char *name, const char *func)
{
	const char *tag = tw_name_find_tag(func);
	if (!tag)
		return false;
	size_t len = tw_name_unversioned_len(name), word = 0;
	tw_cleanup(tw_free) char *demangled = tw_demangle(name, len);
	struct tw_substring full = tw_substring_of(demangled ? demangled : name);
	while (isalnum((unsigned char)func[word]))
		word++;
	return memmem(full.start, tw_substring_len(full), func, word) &&
	       (!strcmp(tag, tw_name_tag_of(full).text) ||
		!strcmp(tag, tw_name_tag_of((struct tw_substring){ name, name + len }).text));
}

bool tw_func_is_tagged(const char *func)
{
	return tw_name_find_tag(func);
}

static bool one_name_matches(const char *name, const char *func)
{
	if (tw_func_is_tagged(func))
		return !strcmp(name, func) || tagged_name_matches(name, func);
	return plain_name_matches(name, func) ||
	       (tw_func_is_glob(func) && glob_matches(name, func));
}

bool tw_name_matches(const char *name, const char *func)
{
	if (!strstr(func, TW_FUNC_SEPARATOR))
		return one_name_matches(name, func);
	tw_cleanup(tw_free) char *list = strdup(func);
	for (char *rest = list, *one; (one = tw_func_next(&rest));)
		if (one_name_matches(name, one))
			return true;
	return !strcmp(name, func);
}
