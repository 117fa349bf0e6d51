/* match.h: matches a function name that the user typed against a symbol's name. */
#pragma once

#include <stdbool.h>

// Whether `func` selects `name`, which may be mangled.
bool tw_name_matches(const char *name, const char *func);
