/* checks.h: prints the safety checks that ran, by source line. */
#pragma once

#include "output/commands/query.h"

bool tw_show_checks(const struct tw_query *query, struct tw_error *err);
