/* match.c: splits both names into scopes, and compares those from the right.
 *
 * What the user leaves out (outer scopes, template arguments, parameters, a clone's suffix) matches
 * anything. */
#include "image/symbols/match.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/vec.h"
#include "image/symbols/demangle.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

enum { MAX_SCOPES = 16 };

struct substring {
	const char *start, *end;
};

struct name_scope {
	struct substring name; // "push_back", "operator<<", "{lambda()#1}" or "<Vec<T> as Drop>"
	struct substring arguments;  // "<int>"
	struct substring parameters; // "(int const&)"
};

struct qualified_name {
	struct name_scope scopes[MAX_SCOPES]; // the innermost ones, if there are more
	size_t len;
	bool global; // it began with "::"
};

static bool is_word(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '$' || (unsigned char)c >= 0x80;
}

static size_t len_of(struct substring text)
{
	return (size_t)(text.end - text.start);
}

static bool begins(struct substring text, const char *prefix)
{
	return len_of(text) >= strlen(prefix) && memcmp(text.start, prefix, strlen(prefix)) == 0;
}

static bool equal_ignoring_spaces(struct substring a, struct substring b)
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

// Takes a bracketed group off the front. Within other brackets, < and > may be operators.
static struct substring take_group(struct substring *rest)
{
	const char *start = rest->start, *at = start;
	int angles = 0, others = 0;
	do {
		if (strchr("([{", *at))
			others++;
		else if (strchr(")]}", *at))
			others--;
		else if (others == 0 && *at == '<')
			angles++;
		else if (others == 0 && *at == '>' && at[-1] != '-')
			angles--;
	} while (++at < rest->end && (angles > 0 || others > 0));
	rest->start = at;
	return (struct substring){ start, at };
}

static bool is_operator(struct substring text)
{
	size_t len = strlen("operator");
	return begins(text, "operator") && len_of(text) > len && !is_word(text.start[len]);
}

static void skip_operator(struct substring *rest)
{
	static const char *const signs[] = { "()", "<=>", "<<=", "<<", "<=", "<" };
	rest->start += strlen("operator");
	for (size_t i = 0; i < TW_COUNT(signs); i++) {
		if (begins(*rest, signs[i])) {
			rest->start += strlen(signs[i]);
			rest->start += begins(*rest, " <");
			return;
		}
	}
	bool names_type = *rest->start == ' '; // a conversion, new or delete
	while (rest->start < rest->end && *rest->start != '(' &&
	       (names_type || *rest->start != '<'))
		rest->start++;
}

static struct name_scope take_scope(struct substring *rest)
{
	struct name_scope scope = { .name.start = rest->start };
	if (is_operator(*rest))
		skip_operator(rest);
	else if (strchr("<({", *rest->start))
		take_group(rest);
	else
		do
			rest->start++;
		while (rest->start < rest->end && !strchr("<([: ", *rest->start));
	scope.name.end = rest->start;
	while (begins(*rest, "[")) // an ABI tag
		take_group(rest);
	rest->start += begins(*rest, "::<") && !begins(*rest, "::<impl ") ? 2 : 0;
	if (begins(*rest, "<"))
		scope.arguments = take_group(rest);
	if (begins(*rest, "("))
		scope.parameters = take_group(rest);
	return scope;
}

static void skip_qualifiers(struct substring *rest)
{
	static const char *const words[] = { " const", " volatile", " &&", " &" };
	for (size_t i = 0; i < TW_COUNT(words); i++)
		rest->start += begins(*rest, words[i]) ? strlen(words[i]) : 0;
	while (begins(*rest, " [clone ")) {
		rest->start++;
		take_group(rest);
	}
}

static void add_scope(struct qualified_name *path, struct name_scope scope)
{
	if (path->len == MAX_SCOPES)
		memmove(path->scopes, path->scopes + 1, --path->len * sizeof(scope));
	path->scopes[path->len++] = scope;
}

static void parse(struct substring rest, struct qualified_name *path)
{
	path->len = 0;
	path->global = begins(rest, "::");
	while (rest.start < rest.end) {
		if (begins(rest, "::")) {
			rest.start += 2;
		} else if (*rest.start == ' ') { // all before was a return type
			rest.start++;
			path->len = 0;
		} else {
			add_scope(path, take_scope(&rest));
			skip_qualifiers(&rest);
		}
	}
}

static bool matches_scope(const struct name_scope *typed, const struct name_scope *scope)
{
	return equal_ignoring_spaces(typed->name, scope->name) &&
	       (!typed->arguments.start ||
		equal_ignoring_spaces(typed->arguments, scope->arguments)) &&
	       (!typed->parameters.start ||
		equal_ignoring_spaces(typed->parameters, scope->parameters));
}

// Pops matching innermost scopes off both. True if all the typed scopes matched.
static bool drop_common(struct qualified_name *typed, struct qualified_name *name)
{
	while (typed->len && name->len) {
		const struct name_scope *scope = &name->scopes[name->len - 1];
		if (matches_scope(&typed->scopes[typed->len - 1], scope))
			typed->len--;
		else if (!begins(scope->name, "(anonymous"))
			return false;
		name->len--;
	}
	return typed->len == 0 && (!typed->global || name->len == 0);
}

static bool matches_type(struct qualified_name typed, struct substring type)
{
	struct qualified_name path;
	while (begins(type, "&"))
		type.start++;
	parse(type, &path);
	return drop_common(&typed, &path);
}

// Rust puts a method in "<Type>", "<Type as Trait>" or "<impl Trait for Type>": either will do.
static bool matches_impl(const struct qualified_name *typed, struct substring impl)
{
	if (!begins(impl, "<") || len_of(impl) < 3)
		return false;
	struct substring inside = { impl.start + 1, impl.end - 1 };
	for (struct substring rest = inside; rest.start < rest.end;) {
		if (begins(rest, " as ") || begins(rest, " for "))
			return matches_type(*typed,
					    (struct substring){ inside.start, rest.start }) ||
			       matches_type(*typed, rest);
		if (*rest.start == '<')
			take_group(&rest);
		else
			rest.start++;
	}
	return matches_type(*typed, inside);
}

static struct substring whole(const char *text)
{
	return (struct substring){ text, text + strlen(text) };
}

static bool matches(struct qualified_name typed, const char *func, const char *demangled)
{
	if (strcmp(func, demangled) == 0)
		return true;
	if (strstr(func, " [clone "))
		return false;
	struct qualified_name name;
	parse(whole(demangled), &name);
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
static bool may_be_in(const char *mangled, const struct qualified_name *typed)
{
	struct substring word = typed->scopes[typed->len - 1].name;
	word.start += begins(word, "~");
	for (const char *at = word.start; at < word.end; at++)
		if (!isalnum((unsigned char)*at) && *at != '_')
			return true;
	return begins(typed->scopes[0].name, "std") ||
	       memmem(mangled, strlen(mangled), word.start, len_of(word));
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
	if (!strpbrk(func, "*?[") || (bracket && !bracket[1])) // "[kernel]" is a name
		return false;
	bool has_wildcard = false;
	for (struct substring rest = whole(func); rest.start < rest.end;) {
		bool starts_word = rest.start == func || !is_word(rest.start[-1]);
		if (starts_word && is_operator(rest))
			break;
		if (*rest.start == ' ') // after a return type, or before a qualifier
			return false;
		if (strchr("(<", *rest.start) || begins(rest, "[abi:"))
			take_group(&rest);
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
	struct qualified_name path;
	parse(demangled ? whole(demangled) : (struct substring){ name, name + len }, &path);
	bool global = !strncmp(glob, "::", 2);
	tw_cleanup(tw_buffer_free) struct tw_buffer text = { 0 };
	for (size_t first = 0; first < (global ? 1 : path.len); first++) {
		text.len = 0;
		for (size_t i = first; i < path.len; i++)
			tw_buffer_format(&text, "%s%.*s", i > first || global ? "::" : "",
					 (int)len_of(path.scopes[i].name),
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
	struct qualified_name typed;
	parse(whole(func), &typed);
	if (!mangled)
		return matches(typed, func, name);
	if (typed.len == 0 || !may_be_in(name, &typed))
		return false;
	tw_cleanup(tw_free) char *demangled = tw_demangle(name, tw_name_unversioned_len(name));
	return demangled && matches(typed, func, demangled);
}

static bool one_name_matches(const char *name, const char *func)
{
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
