#include "image/symbols/name_syntax.h"

#include "base/map.h"
#include "base/vec.h"

#include <ctype.h>

static const char tag_digits[] = "0123456789abcdefghijklmnopqrstuvwxyz";

bool tw_is_identifier_char(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '$' || (unsigned char)c >= 0x80;
}

static bool skip(struct tw_substring *rest, const char *prefix)
{
	bool found = tw_substring_begins(*rest, prefix);
	rest->start += found ? strlen(prefix) : 0;
	return found;
}

// Within other brackets, < and > may be operators. Rust's older names write "->" as " .>".
struct tw_substring tw_take_group(struct tw_substring *rest)
{
	const char *start = rest->start, *at = start;
	int angles = 0, others = 0;
	do {
		if (*at == '(' || *at == '[' || *at == '{')
			others++;
		else if (*at == ')' || *at == ']' || *at == '}')
			others--;
		else if (others == 0 && *at == '<')
			angles++;
		else if (others == 0 && *at == '>' && at[-1] != '-' &&
			 (at[-1] != '.' || at[-2] != ' '))
			angles--;
	} while (++at < rest->end && (angles > 0 || others > 0));
	rest->start = at;
	return (struct tw_substring){ start, at };
}

bool tw_is_list(struct tw_substring text)
{
	return tw_substring_len(text) >= 2 && ((*text.start == '<' && text.end[-1] == '>') ||
					       (*text.start == '(' && text.end[-1] == ')'));
}

struct tw_substring tw_take_item(struct tw_substring *rest)
{
	const char *start = rest->start;
	while (rest->start < rest->end && *rest->start != ',')
		if (strchr("<([{", *rest->start))
			tw_take_group(rest);
		else
			rest->start++;
	struct tw_substring item = { start, rest->start };
	skip(rest, ",");
	while (skip(&item, " "))
		continue;
	while (item.end > item.start && item.end[-1] == ' ')
		item.end--;
	return item;
}

struct tw_name_token tw_take_token(struct tw_substring *rest)
{
	const char *start = rest->start, *last = start;
	skip(rest, "::");
	for (;;) {
		while (skip(rest, "(anonymous namespace)::"))
			continue;
		const char *word = rest->start;
		while (rest->start < rest->end && tw_is_identifier_char(*rest->start))
			rest->start++;
		if (rest->start == word)
			break;
		last = *start == ':' ? start : word;
		if (!skip(rest, "::"))
			break;
	}
	if (rest->start == start && (*start == '<' || *start == '('))
		tw_take_group(rest);
	else if (rest->start == start)
		rest->start++;
	return (struct tw_name_token){ { start, rest->start }, { last, rest->start } };
}

bool tw_begins_with_operator(struct tw_substring text)
{
	return skip(&text, "operator") && text.start < text.end &&
	       !tw_is_identifier_char(*text.start) && *text.start != ':';
}

static void skip_operator(struct tw_substring *rest)
{
	static const char *const signs[] = { "()", "<=>", "<<=", "<<", "<=", "<" };
	skip(rest, "operator");
	for (size_t i = 0; i < TW_COUNT(signs); i++)
		if (skip(rest, signs[i]))
			return;
	bool names_type = *rest->start == ' '; // a conversion, new or delete
	while (rest->start < rest->end && *rest->start != '(' &&
	       (names_type || *rest->start != '<'))
		rest->start++;
}

static struct tw_name_scope take_scope(struct tw_substring *rest)
{
	static const char *const qualifiers[] = { " const", " volatile", " &&", " &" };
	struct tw_name_scope scope = { .name.start = rest->start };
	if (tw_begins_with_operator(*rest))
		skip_operator(rest);
	else if (strchr("<({", *rest->start))
		tw_take_group(rest);
	else
		do
			rest->start++;
		while (rest->start < rest->end && !strchr("<([: ", *rest->start));
	scope.name.end = rest->start;
	if (rest->start[-1] == '<' && tw_substring_begins(*rest, " <")) // "operator< <int>"
		skip(rest, " ");
	while (tw_substring_begins(*rest, "[abi:"))
		tw_take_group(rest);
	if (tw_substring_begins(*rest, "::<") && !tw_substring_begins(*rest, "::<impl "))
		skip(rest, "::");
	if (tw_substring_begins(*rest, "<"))
		scope.arguments = tw_take_group(rest);
	if (tw_substring_begins(*rest, "("))
		scope.parameters = tw_take_group(rest);
	scope.qualifiers.start = rest->start;
	for (size_t i = 0; i < TW_COUNT(qualifiers); i++)
		skip(rest, qualifiers[i]);
	scope.qualifiers.end = rest->start;
	return scope;
}

static void add_scope(struct tw_qualified_name *name, struct tw_name_scope scope)
{
	if (name->len == TW_MAX_NAME_SCOPES)
		memmove(name->scopes, name->scopes + 1, --name->len * sizeof(scope));
	name->scopes[name->len++] = scope;
}

void tw_name_parse(struct tw_substring text, struct tw_qualified_name *out)
{
	out->len = 0;
	out->prefix = out->clone = (struct tw_substring){ 0 };
	out->global = tw_substring_begins(text, "::");
	out->irregular = false;
	const char *clone =
		memmem(text.start, tw_substring_len(text), " [clone ", strlen(" [clone "));
	if (clone) {
		out->clone = (struct tw_substring){ clone, text.end };
		text.end = clone;
	}
	bool separated = true;
	for (struct tw_substring rest = text; rest.start < rest.end;) {
		if (skip(&rest, "::")) {
			separated = true;
		} else if (skip(&rest, " ")) {
			out->prefix = (struct tw_substring){ text.start, rest.start };
			out->len = 0;
			out->irregular = false;
			separated = true;
		} else {
			add_scope(out, take_scope(&rest));
			out->irregular |= !separated;
			separated = false;
		}
	}
}

struct tw_name_tag tw_name_tag_of(struct tw_substring full_name)
{
	struct tw_name_tag tag = { "#" };
	uint64_t hash = tw_hash_bytes(full_name.start, tw_substring_len(full_name));
	for (size_t i = 1; i < sizeof(tag.text) - 1; i++, hash /= strlen(tag_digits))
		tag.text[i] = tag_digits[hash % strlen(tag_digits)];
	return tag;
}

const char *tw_name_find_tag(const char *name)
{
	const char *tag = strrchr(name, '#');
	size_t digits = sizeof(struct tw_name_tag) - sizeof("#");
	return tag && strspn(tag + 1, tag_digits) == digits && !tag[1 + digits] ? tag : NULL;
}

const char *tw_name_stub_suffix(const char *name)
{
	const char *at = strrchr(name, '@');
	return at && (!strcmp(at, "@plt") || !strcmp(at, "@resolver")) ? at : name + strlen(name);
}
