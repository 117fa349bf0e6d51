/* info.h: prints the summary of a recording. */
#pragma once

#include "output/commands/query.h"

bool tw_show_info(const struct tw_query *query, struct tw_error *err);
