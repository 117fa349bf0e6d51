/* selection.h: checks a caller's query, and turns it into the one that commands use. */
#pragma once

#include "library/recording.h"
#include "output/commands/query.h"

// A zeroed one is empty.
struct tw_selection {
	enum tickwise_table table;
	struct tw_query query; // resolved; it has no display
	unsigned order;        // the table's enum of orders
	unsigned grouping;     // enum tw_grouping
	bool lines;
	char *thread, *function; // that the filter points to
};

bool tw_selection_make(struct tickwise_recording *recording, enum tickwise_table table,
		       const struct tickwise_query *given, struct tw_selection *out,
		       struct tw_error *err);
void tw_selection_free(struct tw_selection *selection);
