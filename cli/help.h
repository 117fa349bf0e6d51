/* help.h: --help, for the program and for each verb. */
#pragma once

#include "cli/verb.h"

#define TW_TAGLINE "an exact timeline of function calls, for code too fast to sample"

void tw_help_program(FILE *out);
void tw_help_verb(FILE *out, const struct tw_verb *verb);
