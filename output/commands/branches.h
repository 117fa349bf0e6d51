/* branches.h: lists every executed branch. */
#pragma once

#include "output/commands/query.h"

// `lines` adds the fields of source lines, which text always shows.
bool tw_show_branches(const struct tw_query *query, bool lines, struct tw_error *err);
