/* match.h: matches a function name that the user typed against a symbol's name. */
#pragma once

#include <stdbool.h>

// Joins the names of a repeated option into one FUNC, which selects what any of them does.
#define TW_FUNC_SEPARATOR " | "

// As strsep does, cuts the next name off such a list. Null at its end.
char *tw_func_next(char **rest);
// False for the "*" and "[" that are part of a name, as in "operator*" or "f(char*)".
bool tw_func_is_glob(const char *func);
// Whether it is a glob or a list, and so may select unrelated functions.
bool tw_func_is_pattern(const char *func);
// Whether it is a short name that ends in a tag, and so need not contain the function's identifier.
bool tw_func_is_tagged(const char *func);

// Whether `func` selects `name`, which may be mangled.
bool tw_name_matches(const char *name, const char *func);
