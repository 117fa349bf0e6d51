/* manual.h: the man page and the shell completions, written from the verbs' own tables at build
 * time, so that they cannot fall behind the program. */
#pragma once

#include <stdio.h>

void tw_write_man_page(FILE *out);
void tw_write_bash_completion(FILE *out);
void tw_write_zsh_completion(FILE *out);
