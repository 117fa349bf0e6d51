/* go_names.h: the short forms by which a Go function can be named. */
#pragma once

#include <stdbool.h>

// `serve`, `conn.serve` and `http.(*conn).serve` all select `net/http.(*conn).serve`, and `Map` all
// instances of `main.Map[...]`. `main` does not select `runtime.main`.
bool tw_go_name_matches(const char *name, const char *func);
