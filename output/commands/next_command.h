/* next_command.h: writes the commands that output suggests, ready to paste into a shell.
 *
 * The caller frees each. They are null when memory runs out. */
#pragma once

#include "output/commands/query.h"

// `verb` may include options, and is trusted. `func` and `search` may be null.
char *tw_next_command(const char *verb, const char *func, const char *path,
		      const struct tw_search *search);
// The one that shows a call.
char *tw_command_for_call(const struct tw_query *query, uint64_t call_id);
