/* write.h: writes the snapshots that have been taken, within the limits on the file. */
#pragma once

#include "collector/snapshots/snapshots.h"

// Writes what is ready, and ends the session if a limit is reached.
bool tw_snapshots_write(struct tw_snapshots *snapshots, struct tw_error *err);
