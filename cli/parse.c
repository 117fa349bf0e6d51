#include "cli/parse.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/suggest.h"
#include "image/symbols/match.h"

#include <getopt.h>
#include <string.h>
#include <strings.h>

enum { FIRST_LONG_ONLY = 256 };

struct option_target {
	const struct tw_option *option;
	void *field;
};

// getopt_long's arguments. `targets` parallels `longs`, which also has --help and a terminator.
struct getopt_tables {
	TW_VEC(struct option) longs;
	TW_VEC(struct option_target) targets;
	struct tw_buffer letters;
};

static void free_tables(struct getopt_tables *tables)
{
	tw_vec_free(&tables->longs);
	tw_vec_free(&tables->targets);
	tw_buffer_free(&tables->letters);
}

static bool build_tables(const struct tw_parsed *parsed, struct getopt_tables *tables)
{
	tw_buffer_format(&tables->letters, "%s:h",
			 parsed->arguments.verb->takes_command ? "+" : "");
	tw_verb_each_option(group, option, parsed->arguments.verb) {
		int code =
			option->letter ? option->letter : FIRST_LONG_ONLY + (int)tables->longs.len;
		bool has_value = option->type != TW_OPTION_FLAG;
		char *field = (char *)parsed->settings + group->offset + option->offset;
		if (!tw_vec_push(&tables->longs,
				 (struct option){ option->name, has_value, NULL, code }) ||
		    !tw_vec_push(&tables->targets, (struct option_target){ option, field }))
			return false;
		if (option->letter)
			tw_buffer_format(&tables->letters, "%c%s", option->letter,
					 has_value ? ":" : "");
	}
	return tw_vec_push(&tables->longs, (struct option){ "help", no_argument, NULL, 'h' }) &&
	       tw_vec_push(&tables->longs, (struct option){ 0 }) && !tables->letters.failed;
}

static bool set_choice(const char *words, const char *text, int *field, struct tw_error *err)
{
	const char *word = words;
	for (*field = 0; *word; ++*field) {
		size_t len = strcspn(word, "|");
		if (len == strlen(text) && !strncasecmp(word, text, len))
			return true;
		word += len + (word[len] != '\0');
	}
	tw_error_set(err, TW_USAGE, "", "'%s' is not one of its values", text);
	tw_error_remedy(err, "choose from %s", words);
	return false;
}

static bool add_func(const char *text, char **list, struct tw_error *err)
{
	char *longer =
		tw_asprintf("%s%s%s", *list ? *list : "", *list ? TW_FUNC_SEPARATOR : "", text);
	free(*list);
	*list = longer;
	return longer || tw_fail_memory(err);
}

static bool require_positive(const uint64_t *value, struct tw_error *err)
{
	return *value || tw_fail(err, TW_USAGE, "give 1 or more", "0 is too small");
}

static bool set_value(const struct option_target *target, const char *text, struct tw_error *err)
{
	void *field = target->field;
	switch (target->option->type) {
	case TW_OPTION_FLAG:
		*(bool *)field = true;
		return true;
	case TW_OPTION_TEXT:
		*(const char **)field = text;
		return true;
	case TW_OPTION_FUNCS:
		return add_func(text, field, err);
	case TW_OPTION_TEXTS:
		return tw_vec_push((tw_texts *)field, text) || tw_fail_memory(err);
	case TW_OPTION_COUNT:
		return tw_parse_count(text, field, err);
	case TW_OPTION_POSITIVE:
		return tw_parse_count(text, field, err) && require_positive(field, err);
	case TW_OPTION_SIZE:
		return tw_parse_size(text, field, err) && require_positive(field, err);
	case TW_OPTION_PERCENT:
		return tw_parse_percent(text, field, err) &&
		       (*(double *)field > 0 ||
			tw_fail(err, TW_USAGE, "give more than 0", "0 is too small"));
	case TW_OPTION_DURATION:
		return tw_parse_duration(text, field, err);
	case TW_OPTION_CHOICE:
		return set_choice(target->option->value, text, field, err);
	}
	return true;
}

static bool fail_usage(const struct tw_verb *verb, struct tw_error *err)
{
	tw_error_remedy(err, "usage: tickwise %s [options] %s; see 'tickwise %s --help'",
			verb->name, verb->operands ? verb->operands : "", verb->name);
	return false;
}

static bool fail_unknown_option(const struct tw_verb *verb, const char *typed, struct tw_error *err)
{
	char name[80];
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(typed, "="), typed);
	tw_error_set(err, TW_USAGE, "", "%s has no option %s", verb->name, name);
	fail_usage(verb, err);
	struct tw_suggestions suggestions = { .typed = name + strspn(name, "-") };
	tw_verb_each_option(group, option, verb)
		tw_suggest(&suggestions, option->name);
	tw_suggest(&suggestions, "help");
	tw_suggestions_offer(&suggestions, "--", err);
	return false;
}

// The argument that getopt_long will parse next; it skips operands.
static const char *next_option(int argc, char **argv)
{
	for (int i = TW_MAX(optind, 1); i < argc; i++)
		if (argv[i][0] == '-' && argv[i][1])
			return argv[i];
	return "";
}

// getopt_long accepts abbreviations. They are refused, as a new option could make one ambiguous.
static bool is_spelled_out(const char *typed, const char *name)
{
	return strncmp(typed, "--", 2) != 0 || strcspn(typed + 2, "=") == strlen(name);
}

static bool read_options(struct tw_parsed *parsed, const struct getopt_tables *tables, int argc,
			 char **argv, struct tw_error *err)
{
	for (opterr = 0;;) {
		const char *typed = next_option(argc, argv);
		int code = getopt_long(argc, argv, (const char *)tables->letters.data,
				       tables->longs.items, NULL);
		if (code == -1)
			return true;
		int wanted = code == ':' || code == '?' ? optopt : code;
		const struct option *known = tables->longs.items;
		while (known->name && known->val != wanted)
			known++;
		if (!known->name || !is_spelled_out(typed, known->name))
			return fail_unknown_option(parsed->arguments.verb, typed, err);
		if (code == 'h')
			return parsed->wants_help = true;
		if (code == ':' || code == '?' || (known->has_arg && !*optarg)) {
			tw_error_set(err, TW_USAGE, "", "--%s %s", known->name,
				     known->has_arg ? "needs a value" : "takes no value");
			return fail_usage(parsed->arguments.verb, err);
		}
		if (!set_value(&tables->targets.items[known - tables->longs.items], optarg, err))
			return tw_fail(err, err->code, err->remedy, "--%s: %s", known->name,
				       err->cause);
		if (!tw_vec_push(&parsed->arguments.given, known->name))
			return tw_fail_memory(err);
	}
}

bool tw_parse_verb(const struct tw_verb *verb, int argc, char **argv, struct tw_parsed *out,
		   struct tw_error *err)
{
	*out = (struct tw_parsed){ .arguments.verb = verb,
				   .settings = calloc(1, verb->settings_size + 1) };
	tw_cleanup(free_tables) struct getopt_tables tables = { 0 };
	if (!out->settings || !build_tables(out, &tables))
		return tw_fail_memory(err);
	if (verb->defaults)
		memcpy(out->settings, verb->defaults, verb->settings_size);
	if (!read_options(out, &tables, argc, argv, err))
		return false;
	size_t count = argc - optind;
	out->arguments.operands = argv + optind;
	out->arguments.count = count;
	if (out->wants_help)
		return true;
	if (count < verb->min_operands)
		tw_error_set(err, TW_USAGE, "", "%s needs %s", verb->name, verb->operands);
	else if (!verb->takes_command && count > verb->max_operands)
		tw_error_set(err, TW_USAGE, "", "%s does not expect '%s'", verb->name,
			     out->arguments.operands[verb->max_operands]);
	else
		return true;
	return fail_usage(verb, err);
}

void tw_parsed_free(struct tw_parsed *parsed)
{
	if (!parsed->settings)
		return;
	tw_verb_each_option(group, option, parsed->arguments.verb)
		if (option->type == TW_OPTION_TEXTS)
			tw_vec_free((char *)parsed->settings + group->offset + option->offset);
		else if (option->type == TW_OPTION_FUNCS)
			tw_free((char *)parsed->settings + group->offset + option->offset);
	tw_vec_free(&parsed->arguments.given);
	free(parsed->settings);
}
