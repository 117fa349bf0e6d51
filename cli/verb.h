/* verb.h: what a command declares about itself. Parsing, --help, the man page and shell
 * completion all come from these tables. */
#pragma once

#include "base/error.h"
#include "base/units.h"
#include "base/vec.h"

#include <string.h>

enum tw_exit {
	TW_EXIT_OK = 0,
	TW_EXIT_FAILURE = 1,
	TW_EXIT_USAGE = 2,
	TW_EXIT_CHECK = 3, // --strict met a gap, diff a regression, or latency a missed budget
	TW_EXIT_NO_HIT = 4,
	TW_EXIT_RECORDER = 125, // run or attach itself failed
};

// The comments give the C type of the field that the option sets.
enum tw_option_type {
	TW_OPTION_FLAG,     // bool
	TW_OPTION_TEXT,     // const char *
	TW_OPTION_FUNCS,    // const char *; repeatable, and joined by TW_FUNC_SEPARATOR
	TW_OPTION_TEXTS,    // tw_texts; repeatable
	TW_OPTION_COUNT,    // uint64_t
	TW_OPTION_POSITIVE, // uint64_t, at least 1
	TW_OPTION_SIZE,     // uint64_t, at least 1
	TW_OPTION_PERCENT,  // double: a fraction above 0
	TW_OPTION_DURATION, // struct tw_duration
	TW_OPTION_CHOICE,   // int or an enum: the index of the word in `value`, which is "a|b|c"
};

typedef TW_VEC(const char *) tw_texts;

struct tw_option {
	const char *name;  // without its dashes
	const char *value; // "FUNC"; null for a flag. FILE, OUT and PATH complete as paths
	enum tw_option_type type;
	size_t offset; // of its field in the group's structure
	const char *help;
	char letter;
};

#define TW_OPTION_IN(structure, name_, value_, type_, field, help_) \
	{ \
		.name = (name_), .value = (value_), .type = TW_OPTION_##type_, \
		.offset = offsetof(structure, field), .help = (help_) \
	}

struct tw_option_group {
	const char *title;
	const struct tw_option *options; // ends with a null name
	size_t offset;                   // of the group's structure in the verb's settings
};

struct tw_reading;

struct tw_arguments {
	const struct tw_verb *verb;
	char **operands; // ends with a null
	size_t count;
	tw_texts given; // the names of the options that were typed
};

static inline bool tw_option_given(const struct tw_arguments *arguments, const char *name)
{
	tw_vec_each(given, &arguments->given)
		if (!strcmp(*given, name))
			return true;
	return false;
}

// What a verb reads of a recording that has a summary.
enum tw_summary_use {
	TW_USES_SNAPSHOTS, // which must be there
	TW_USES_CALLS,     // the summary's, unless an option needs trace
	TW_USES_CODE,      // likewise its counts of instructions, if it has them
	TW_USES_NO_TRACE,
};

struct tw_verb {
	const char *name;
	const char *operands;    // "FUNC [FILE]"
	const char *summary;     // one line
	const char *description; // paragraphs; they are wrapped when shown
	const char *example;     // one or more command lines
	size_t min_operands, max_operands;
	bool takes_command;                   // options end at the first operand
	const struct tw_option_group *groups; // ends with a null title
	size_t settings_size;
	const void *defaults; // null for zeroed settings
	// Returns the exit status. If it also sets an error, the caller prints that.
	int (*run)(void *settings, const struct tw_arguments *arguments, struct tw_error *err);
	enum tw_summary_use with_summary;
	// Prints the results, when `run` is tw_read (reading.h).
	bool (*show)(struct tw_reading *reading, struct tw_error *err);
};

#define tw_verb_each_option(group, option, verb) \
	for (const struct tw_option_group *group = (verb)->groups; group && group->title; group++) \
		for (const struct tw_option *option = group->options; option->name; option++)

// The usual status for a failure: 2 for TW_USAGE, else 1.
static inline int tw_exit_for(const struct tw_error *err)
{
	return err->code == TW_USAGE ? TW_EXIT_USAGE : TW_EXIT_FAILURE;
}

// Each file cli/NAME.c defines `const struct tw_verb tw_verb_NAME`.
extern const struct tw_verb *const tw_verbs[];
extern const size_t tw_verb_count;
