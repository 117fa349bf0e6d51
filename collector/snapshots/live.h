/* live.h: under --summary, passes all trace on to the listener, and saves its summary to the file.
 *
 * The source streams as it does under --full. What has been passed on joins the backlog, where each
 * thread keeps a ring buffer's worth as the history for its next snapshot. */
#pragma once

#include "collector/sources/source.h"

// Adds a recorder to the session, and sets its `stream` and `listener`.
bool tw_live_open(struct tw_session *session, struct tw_error *err);
// Passes on what the source has added to the stream.
bool tw_live_pass_on(struct tw_session *session, struct tw_error *err);
// Passes on all that a thread has recorded so far, so that its history is in the backlog.
bool tw_live_drain(struct tw_session *session, struct tw_task *task, struct tw_error *err);
// The same for all threads.
bool tw_live_drain_all(struct tw_session *session, struct tw_error *err);
