/* viewer.h: shows a live summary each interval, on the screen or as tables, and acts on keys.
 *
 * It has a thread of its own, as the traced program may wait for the collector, which therefore
 * must never wait for a slow terminal or a full pipe. */
#pragma once

#include "cli/catch.h"
#include "cli/terminal.h"
#include "collector/session/monitor.h"
#include "output/top/screen.h"

#include <pthread.h>

struct tw_viewer_options {
	struct tw_duration interval;
	uint64_t count, limit; // of intervals, and of rows in a table; a count of 0 is no limit
	enum tw_activity_order order;
	const char *filter;
	enum tw_format format;
	bool full_names;
};

// Set the fields from `options` to `subject.max_overhead`, and zero the rest.
struct tw_viewer {
	struct tw_monitor monitor;
	const struct tw_viewer_options *options;
	struct tw_reducer *reducer;
	struct tw_terminal *terminal; // null for tables
	FILE *tables;
	const char *output; // where snapshots go; null if nowhere
	struct tw_top_subject subject;

	bool has_begun;
	bool was_quit; // by a key
	pthread_t thread;
	uint64_t began, polled; // in monotonic ns; the collector's thread sets them

	pthread_mutex_t lock; // guards the next four
	struct tw_catch catching;
	struct tw_live_reading unseen; // the newest, until it is shown; then zeroed
	bool is_done, must_stop;

	struct tw_live_reading start, previous, latest;
	struct tw_top_view view;
	struct tw_top_log log;
	uint64_t intervals; // that have been shown
	uint32_t named;     // the functions below this are among the view's short names
	char *last_caught;  // the message about the last snapshot
	struct tw_error failure, collector_failure; // of the viewer's thread, and the collector's
};

// The monitor starts the viewer once recording has begun. There can be one viewer at a time.
struct tw_monitor *tw_viewer_monitor(struct tw_viewer *viewer);
// Call this when recording has ended. It gives the screen back, prints what is still to be shown,
// and frees the viewer.
bool tw_viewer_finish(struct tw_viewer *viewer, struct tw_error *err);
