/* manual.h: the man page and the shell completions, generated at build time from the verbs'
 * option tables, so that they always match the program. */
#pragma once

#include <stdio.h>

void tw_write_man_page(FILE *out);
void tw_write_bash_completion(FILE *out);
void tw_write_zsh_completion(FILE *out);
