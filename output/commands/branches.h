/* branches.h: prints every executed branch. */
#pragma once

#include "output/commands/query.h"

// `lines` adds source lines to CSV and JSON; text always has them.
bool tw_show_branches(const struct tw_query *query, bool lines, struct tw_error *err);
