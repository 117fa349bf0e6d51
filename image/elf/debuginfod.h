/* debuginfod.h: fetches images and debug files from the servers in DEBUGINFOD_URLS.
 *
 * This is tickwise's only use of the network. libdw would ask those servers too, but only from its
 * dwfl functions, which tickwise never calls. */
#pragma once

#include "image/types.h"

// Fails if DEBUGINFOD_URLS is empty, or libdebuginfod is not installed.
bool tw_debuginfod_open(FILE *notes, struct tw_debuginfod **out, struct tw_error *err);
void tw_debuginfod_close(struct tw_debuginfod **client);

enum tw_debuginfod_file { TW_FETCH_IMAGE, TW_FETCH_DEBUG_FILE };

// The file's path in libdebuginfod's cache, for the caller to check and free. Null if no server has
// it, or `client` is null. `name` is for messages. Thread-safe.
char *tw_debuginfod_fetch(struct tw_debuginfod *client, enum tw_debuginfod_file which,
			  struct tw_build_id id, const char *name);
