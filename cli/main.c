// main.c: finds the verb, runs it, and turns its outcome into a message and an exit status.
#include "base/cleanup.h"
#include "base/suggest.h"
#include "cli/help.h"
#include "cli/parse.h"

#include <errno.h>
#include <string.h>

static const struct tw_verb *find_verb(const char *name, struct tw_error *err)
{
	struct tw_suggestions suggestions = { .typed = name };
	for (size_t i = 0; i < tw_verb_count; i++) {
		if (!strcmp(tw_verbs[i]->name, name))
			return tw_verbs[i];
		tw_suggest(&suggestions, tw_verbs[i]->name);
	}
	tw_error_set(err, TW_USAGE, "'tickwise --help' lists the commands", "'%s' is not a command",
		     name);
	tw_suggestions_offer(&suggestions, "", err);
	return NULL;
}

static int show_help(const char *name, struct tw_error *err)
{
	const struct tw_verb *verb = name ? find_verb(name, err) : NULL;
	if (name && !verb)
		return TW_EXIT_USAGE;
	if (verb)
		tw_help_verb(stdout, verb);
	else
		tw_help_program(stdout);
	return TW_EXIT_OK;
}

static int dispatch(int argc, char **argv, struct tw_error *err)
{
	if (argc < 2) {
		tw_help_program(stderr);
		return TW_EXIT_USAGE;
	}
	const char *name = argv[1];
	if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help"))
		return show_help(argv[2], err);
	if (!strcmp(name, "--version")) {
		puts("tickwise " TW_VERSION);
		return TW_EXIT_OK;
	}
	const struct tw_verb *verb = find_verb(name, err);
	tw_cleanup(tw_parsed_free) struct tw_parsed parsed = { 0 };
	if (!verb || !tw_parse_verb(verb, argc - 1, argv + 1, &parsed, err))
		return tw_exit_for(err);
	if (parsed.wants_help)
		return show_help(name, err);
	return verb->run(parsed.settings, &parsed.arguments, err);
}

int main(int argc, char **argv)
{
	static char line[BUFSIZ];
	setvbuf(stderr, line, _IOLBF, sizeof(line));
	struct tw_error err = { 0 };
	int status = dispatch(argc, argv, &err);
	// A closed pipe, as after `| head`, is not an error, even if SIGPIPE is ignored.
	if ((fflush(stdout) || ferror(stdout)) && status == TW_EXIT_OK && errno != EPIPE) {
		tw_error_set_errno(&err, "cannot write the output");
		status = TW_EXIT_FAILURE;
	}
	if (status != TW_EXIT_OK && err.code != TW_OK && err.code != TW_STOPPED)
		tw_error_print(stderr, &err);
	return status;
}
