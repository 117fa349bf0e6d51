/* overview.h: what a recording holds, as `info` and `snapshots` tell it. */
#pragma once

#include "report/query.h"

bool tw_show_info(const struct tw_query *query, struct tw_error *err);
bool tw_show_snapshots(const struct tw_query *query, struct tw_error *err);
