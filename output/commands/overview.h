/* overview.h: what a recording holds, as `info` and `snapshots` tell it. */
#pragma once

#include "output/commands/query.h"

bool tw_show_info(const struct tw_query *query, struct tw_error *err);

// All but the first are largest first.
enum tw_snapshot_order {
	TW_SNAPSHOTS_BY_NUMBER,
	TW_SNAPSHOTS_BY_DURATION,
	TW_SNAPSHOTS_BY_HISTORY
};

bool tw_show_snapshots(const struct tw_query *query, enum tw_snapshot_order order,
		       struct tw_error *err);
