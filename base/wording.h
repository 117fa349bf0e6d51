/* wording.h: words a message for the command line's users or for the library's.
 *
 * Code that both run may name a flag or a command of tickwise only through this macro. A test
 * checks the library's strings for that. */
#pragma once

#include <stdbool.h>

// libtickwise sets its own copy of this when it is loaded.
extern bool tw_in_library;

#define TW_CLI_OR_LIBRARY(for_cli, for_library) (tw_in_library ? (for_library) : (for_cli))

// Where a user names more places in which to seek images.
#define TW_IMAGES_SETTING TW_CLI_OR_LIBRARY("--images", "`images`")
#define TW_SEE_REPORT \
	TW_CLI_OR_LIBRARY("'tickwise report' lists the functions that ran", \
			  "the report lists the functions that ran")
