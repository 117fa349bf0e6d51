/* parse.h: reads a verb's command line into its settings. */
#pragma once

#include "cli/verb.h"

struct tw_parsed {
	void *settings;
	struct tw_arguments arguments;
	bool wants_help;
};

// argv[0] is the verb's name.
bool tw_parse_verb(const struct tw_verb *verb, int argc, char **argv, struct tw_parsed *out,
		   struct tw_error *err);
void tw_parsed_free(struct tw_parsed *parsed);
