/* snapshots.h: prints the list of snapshots. */
#pragma once

#include "analysis/profile/snapshots.h"
#include "output/commands/query.h"

bool tw_show_snapshots(const struct tw_query *query, enum tw_snapshot_order order,
		       struct tw_error *err);
