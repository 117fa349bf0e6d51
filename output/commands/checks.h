/* checks.h: counts the conditional branches that ran only to guard against a failure. */
#pragma once

#include "output/commands/query.h"

bool tw_show_checks(const struct tw_query *query, struct tw_error *err);
