#include "image/dwarf/value_path.h"

#include "base/suggest.h"
#include "image/dwarf/parameters.h"
#include "image/elf/debug_file.h"

#include <ctype.h>
#include <dwarf.h>
#include <inttypes.h>
#include <string.h>

enum { MAX_TEXT = 200, MAX_STEPS = 24 };

struct expression_step {
	const char *member; // null for an index
	uint64_t index;
	int start; // in the text, so all before it is what the step applies to
};

struct expression {
	const char *text, *name;
	char words[2 * MAX_TEXT]; // the names, each ending in a NUL
	struct expression_step steps[MAX_STEPS];
	size_t count;
	bool as_string;
};

// Null if no name is there.
static const char *take_word(const char **at, char **words)
{
	const char *word = *words;
	while (isalnum((unsigned char)**at) || **at == '_' || **at == '$' || **at & 0x80)
		*(*words)++ = *(*at)++;
	*(*words)++ = '\0';
	return *word ? word : NULL;
}

static bool take_step(const char **at, char **words, struct expression_step *out)
{
	if (**at != '[') {
		*at += **at == '.' ? 1 : 2;
		return (out->member = take_word(at, words));
	}
	char *end;
	if (!isdigit((unsigned char)*++*at))
		return false;
	out->index = strtoull(*at, &end, 0);
	*at = end + (*end == ']');
	return *end == ']' && out->index <= UINT32_MAX;
}

static bool parse(const char *text, struct expression *out, struct tw_error *err)
{
	static const char *const too_long = "capture something nearer to a parameter";
	*out = (struct expression){ .text = text };
	if (strlen(text) >= MAX_TEXT)
		return tw_fail(err, TW_USAGE, too_long, "it is too long");
	size_t stars = strspn(text, "*");
	const char *at = text + stars;
	char *words = out->words;
	bool ok = (out->name = take_word(&at, &words));
	while (ok && (*at == '.' || *at == '[' || !strncmp(at, "->", 2) || stars)) {
		if (out->count == MAX_STEPS)
			return tw_fail(err, TW_USAGE, too_long, "it has too many steps");
		struct expression_step *step = &out->steps[out->count++];
		step->start = (int)(at - text);
		if (*at == '.' || *at == '[' || !strncmp(at, "->", 2))
			ok = take_step(&at, &words, step);
		else
			stars--; // as in C, "*" binds last, and means [0]
	}
	out->as_string = !strcmp(at, ":str");
	return (ok && (!*at || out->as_string)) ||
	       tw_fail(err, TW_USAGE,
		       "give arg0 to arg5, ret, or a path such as 'req->users[0].name:str'; quote it, as a shell takes > for itself",
		       "it is no expression, from character %d on", (int)(at - text) + 1);
}

bool tw_value_check_syntax(const char *expression, struct tw_error *err)
{
	struct expression parsed;
	return parse(expression, &parsed, err);
}

// The object that the expression has reached so far.
struct path_walk {
	struct tw_image *image;
	struct tw_value_path path; // if it has no loads, the object is in `registers`
	enum tw_call_register registers[2];
	Dwarf_Die type;
	unsigned dimension;   // of an array type: how many have been indexed
	uint64_t bit_offset;  // from the last load's address, or in `registers`
	uint64_t bits;        // of a bit field
	char shown[MAX_TEXT]; // its part of the expression
};

static bool refuse(const struct path_walk *walk, const char *why, const char *remedy,
		   struct tw_error *err)
{
	return tw_fail(err, TW_NOT_FOUND, remedy, "%s %s", walk->shown, why);
}

// Leaves in `path` the register or the address of the object's first byte.
static bool fix_location(struct path_walk *walk, struct tw_error *err)
{
	struct tw_value_path *path = &walk->path;
	if (path->loads) {
		path->offsets[path->loads - 1] += walk->bit_offset / 8;
		path->shift = walk->bit_offset % 8;
	} else {
		uint64_t eightbyte = walk->bit_offset / 64;
		path->base = eightbyte < 2 ? walk->registers[eightbyte] : TW_CALL_NO_REGISTER;
		path->shift = walk->bit_offset % 64;
	}
	walk->bit_offset = 0;
	return path->base != TW_CALL_NO_REGISTER ||
	       refuse(walk, "is optimised out, or in a register that is not saved",
		      "capture another member", err);
}

static bool dereference(struct path_walk *walk, struct tw_error *err)
{
	if (!fix_location(walk, err))
		return false;
	if (walk->path.loads == TW_MAX_LOADS)
		return refuse(walk, "is behind too many pointers", "capture something nearer", err);
	walk->path.loads++;
	walk->type = tw_type_of(walk->type);
	return true;
}

// The length of an array's dimension, or 0 if it is open. False if it has no such dimension.
static bool dimension_length(Dwarf_Die array, unsigned dimension, uint64_t *out)
{
	Dwarf_Die range;
	for (int status = dwarf_child(&array, &range); status == 0;
	     status = dwarf_siblingof(&range, &range))
		if (dwarf_tag(&range) == DW_TAG_subrange_type && !dimension--) {
			*out = tw_die_number(range, DW_AT_count,
					     tw_die_number(range, DW_AT_upper_bound, UINT64_MAX) +
						     1);
			return true;
		}
	return false;
}

static bool take_element(struct path_walk *walk, uint64_t index, struct tw_error *err)
{
	uint64_t length = 0, stride = 1;
	if (tw_type_tag(walk->type) == DW_TAG_array_type) {
		// An array of one at the end of a struct is the old way to write an open one.
		if (dimension_length(walk->type, walk->dimension++, &length) && length > 1 &&
		    index >= length)
			return tw_fail(err, TW_NOT_FOUND, "indexes count from 0",
				       "%s has only %" PRIu64 " elements", walk->shown, length);
		unsigned inner = walk->dimension;
		for (; dimension_length(walk->type, inner, &length); inner++)
			stride *= length;
		stride *= tw_type_size(tw_type_of(walk->type));
		if (inner == walk->dimension) {
			walk->type = tw_type_of(walk->type);
			walk->dimension = 0;
		}
	} else if (tw_type_tag(walk->type) != DW_TAG_pointer_type) {
		return refuse(walk, "is no pointer and no array", "capture it as it is", err);
	} else if (dereference(walk, err)) {
		walk->type = tw_type_complete(walk->image, walk->type);
		stride = tw_type_size(walk->type);
	} else {
		return false;
	}
	walk->bit_offset += 8 * index * stride;
	return stride || refuse(walk, "points to something of unknown size",
				"capture it as it is, or with :str", err);
}

// Lists as many of the names as fit. They are separated by ", ".
static void offer(const char *what, const char *typed, struct tw_buffer *names,
		  struct tw_error *err)
{
	enum { ROOM = sizeof(err->remedy) - 160 };
	if (!names->len || names->failed) {
		tw_error_remedy(err, "it has no %s", what);
		return;
	}
	const char *list = (char *)names->data;
	tw_cleanup(tw_free) char *copy = strdup(list);
	struct tw_suggestions near = { .typed = typed };
	for (char *rest = copy, *name; (name = strtok_r(rest, ", ", &rest));)
		tw_suggest(&near, name);
	const char *cut = names->len > ROOM ? memrchr(list, ',', ROOM) : NULL;
	tw_error_remedy(err, "%s%.60s%sits %s are %.*s%s", near.count ? "did you mean " : "",
			near.count ? near.names[0] : "", near.count ? "? " : "", what,
			(int)(cut ? (size_t)(cut - list) : names->len), list,
			cut ? " and more" : "");
}

static bool take_member(struct path_walk *walk, const char *name, struct tw_error *err)
{
	if (tw_type_tag(walk->type) == DW_TAG_pointer_type && !dereference(walk, err))
		return false;
	if (!tw_type_is_record(walk->type))
		return refuse(walk, "has no members",
			      "capture it as it is, with :str, or with an index such as [0]", err);
	walk->type = tw_type_complete(walk->image, walk->type);
	if (dwarf_hasattr(&walk->type, DW_AT_declaration))
		return refuse(walk, "has a type for which the debug info has no single definition",
			      "trigger on a function of the file that defines it", err);
	struct tw_data_member member;
	tw_cleanup(tw_buffer_free) struct tw_buffer others = { 0 };
	if (!tw_type_find_member(walk->image, walk->type, name, &member, &others)) {
		tw_error_set(err, TW_NOT_FOUND, "", "%s has no member %s", walk->shown, name);
		offer("members", name, &others, err);
		return false;
	}
	walk->type = member.type;
	walk->bit_offset += member.bit_offset;
	walk->bits = member.bits;
	return true;
}

static bool end_in_string(struct path_walk *walk, struct tw_error *err)
{
	struct tw_value_path *path = &walk->path;
	path->format = TW_VALUE_STRING;
	uint64_t inner;
	if (tw_type_tag(walk->type) == DW_TAG_array_type) {
		if (!path->loads || tw_type_size(tw_type_of(walk->type)) != 1 ||
		    dimension_length(walk->type, walk->dimension + 1, &inner))
			return refuse(walk, "is no array of characters in memory",
				      "capture an element, as with [0]", err);
		dimension_length(walk->type, walk->dimension, &path->capacity);
		path->capacity = path->capacity > 1 ? path->capacity : 0;
		return fix_location(walk, err);
	}
	if (tw_type_size(walk->type) != sizeof(uint64_t) || walk->bits ||
	    tw_type_is_float(walk->type))
		return refuse(walk, "is no pointer and no array", "leave out :str", err);
	return dereference(walk, err);
}

static enum tw_value_format format_of(Dwarf_Die type)
{
	if (tw_type_tag(type) == DW_TAG_enumeration_type && tw_type_of(type).addr)
		type = tw_type_of(type);
	uint64_t encoding = tw_die_number(type, DW_AT_encoding, DW_ATE_address);
	if (encoding == DW_ATE_signed || encoding == DW_ATE_signed_char)
		return TW_VALUE_SIGNED;
	if (encoding == DW_ATE_float)
		return TW_VALUE_FLOAT;
	return encoding == DW_ATE_address ? TW_VALUE_ADDRESS : TW_VALUE_UNSIGNED;
}

static bool end_in_value(struct path_walk *walk, bool as_string, struct tw_error *err)
{
	if (tw_type_is_record(walk->type)) {
		struct tw_data_member none;
		tw_cleanup(tw_buffer_free) struct tw_buffer members = { 0 };
		tw_type_find_member(walk->image, walk->type, "", &none, &members);
		tw_error_set(err, TW_NOT_FOUND, "", "%s is a struct, so name a member",
			     walk->shown);
		offer("members", "", &members, err);
		return false;
	}
	if (as_string)
		return end_in_string(walk, err);
	if (tw_type_tag(walk->type) == DW_TAG_array_type)
		return refuse(walk, "is an array", "add :str, or an index such as [0]", err);
	uint64_t bits = walk->bits ? walk->bits : 8 * tw_type_size(walk->type);
	walk->path.format = format_of(walk->type);
	if (!bits || bits > 64 || (walk->path.format == TW_VALUE_FLOAT && bits != 32 && bits != 64))
		return refuse(walk, "is no number of up to 64 bits", "capture something else", err);
	walk->path.bits = bits;
	return fix_location(walk, err);
}

static bool walk_from(struct tw_image *image, const struct tw_parameter *start,
		      const struct expression *expression, struct tw_value_path *out,
		      struct tw_error *err)
{
	struct path_walk walk = {
		.image = image,
		.path = { .base = start->registers[0],
			  .loads = start->in_memory,
			  .offsets = { start->offset } },
		.registers = { start->registers[0], start->registers[1] },
		.type = start->type,
	};
	const char *text = expression->text;
	int stars = (int)strspn(text, "*");
	for (size_t i = 0;; i++) {
		const struct expression_step *step = &expression->steps[i];
		bool ends = i == expression->count;
		int from = ends ? 0 : stars, to = ends ? (int)strcspn(text, ":") : step->start;
		snprintf(walk.shown, sizeof(walk.shown), "%.*s", to - from, text + from);
		if (start->missing)
			return refuse(&walk, start->missing,
				      "arg0 to arg5 give the integer registers as they are", err);
		if (tw_type_is_reference(walk.type) && !dereference(&walk, err))
			return false;
		if (ends)
			break;
		if (step->member ? !take_member(&walk, step->member, err)
				 : !take_element(&walk, step->index, err))
			return false;
	}
	bool ended = end_in_value(&walk, expression->as_string, err);
	*out = walk.path;
	return ended;
}

static enum tw_call_register register_named(const char *name)
{
	if (!strncmp(name, "arg", 3) && name[3] >= '0' && name[3] < '0' + TW_CALL_ARGS && !name[4])
		return name[3] - '0';
	return strcmp(name, "ret") ? TW_CALL_NO_REGISTER : TW_CALL_RET;
}

static const struct tw_parameter *find_parameter(const struct tw_signature *signature,
						 const char *name, struct tw_error *err)
{
	enum tw_call_register wanted = register_named(name);
	if (wanted == TW_CALL_RET)
		return &signature->result;
	tw_cleanup(tw_buffer_free) struct tw_buffer others = { 0 };
	tw_vec_each(parameter, &signature->parameters) {
		if (wanted != TW_CALL_NO_REGISTER
			    ? !parameter->missing && parameter->registers[0] == wanted
			    : parameter->name && !strcmp(parameter->name, name))
			return parameter;
		if (parameter->name)
			tw_buffer_format(&others, "%s%s", others.len ? ", " : "", parameter->name);
	}
	tw_error_set(err, TW_UNAVAILABLE, "", "there is no parameter %s", name);
	offer("parameters", name, &others, err);
	return NULL;
}

bool tw_image_value_path(struct tw_image *image, uint64_t entry, const char *expression,
			 struct tw_value_path *out, struct tw_error *err)
{
	struct expression parsed;
	if (!parse(expression, &parsed, err))
		return false;
	if (image->is_32bit)
		return tw_fail(err, TW_NOT_FOUND, "build it for x86-64", "it is 32-bit code");
	tw_image_guard(image);
	struct tw_signature signature = { 0 };
	const struct tw_parameter *start = NULL;
	if (tw_signature_read(image, entry, &signature))
		start = find_parameter(&signature, parsed.name, err);
	else
		tw_error_set(
			err, TW_UNAVAILABLE,
			tw_image_may_lack_g(image)
				? "build with -g or install the debug package; arg0 to arg5 and ret, with or without :str, need none"
				: "put its debug files beside it, or install the debug package; arg0 to arg5 and ret, with or without :str, need none",
			"there is no debug info");
	// A plain register is shown with its type if it holds just one value, and else as it is.
	enum tw_call_register base = register_named(parsed.name);
	bool is_plain = base != TW_CALL_NO_REGISTER && !parsed.count;
	bool untyped =
		is_plain && (!start || (!start->missing && (tw_type_is_record(start->type) ||
							    tw_type_is_reference(start->type))));
	if (untyped)
		*out = (struct tw_value_path){
			.base = base,
			.loads = parsed.as_string,
			.format = parsed.as_string ? TW_VALUE_STRING : TW_VALUE_UNTYPED,
			.bits = 64,
		};
	bool found = untyped || (start && walk_from(image, start, &parsed, out, err));
	tw_vec_free(&signature.parameters);
	return found;
}
