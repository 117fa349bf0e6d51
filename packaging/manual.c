#include "packaging/manual.h"

#include <string.h>

int main(int argc, char **argv)
{
	const char *kind = argc == 2 ? argv[1] : "";
	if (!strcmp(kind, "man")) {
		tw_write_man_page(stdout);
	} else if (!strcmp(kind, "bash")) {
		tw_write_bash_completion(stdout);
	} else if (!strcmp(kind, "zsh")) {
		tw_write_zsh_completion(stdout);
	} else {
		fputs("usage: manual man|bash|zsh\n", stderr);
		return 2;
	}
	return fflush(stdout) || ferror(stdout);
}
