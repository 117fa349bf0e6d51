#include "collector/snapshots/write.h"

#include "base/limits.h"
#include "collector/session/fit.h"
#include "collector/snapshots/live.h"

#include <string.h>

// Cuts a capture to the room that the file has left. A recording without ring buffers keeps the
// start of the run, and one with them keeps what is closest to the snapshot.
static void fit_to_file(struct tw_session *session, struct tw_capture *capture,
			const struct tw_snapshot *info)
{
	uint64_t room = tw_session_room(session);
	room -= TW_MIN(room, TW_SNAPSHOT_BYTES + (info->captured ? strlen(info->captured) : 0));
	if (capture->bytes <= room)
		return;
	bool has_rings = session->setup.buffer_bytes;
	tw_capture_fit(capture, &session->setup.conv, room, info->tid,
		       has_rings ? TW_KEEP_NEWEST : TW_KEEP_OLDEST);
	session->file_is_full = true;
	if (!has_rings)
		capture->lost_history[TW_CAUSE_MAX_SIZE] = 0; // the early end says it all
	if (!has_rings || (!session->ending && !session->listener))
		tw_session_end_early(session, TW_CAUSE_MAX_SIZE,
				     has_rings ? TW_REASON_UNKNOWN : TW_REASON_FULL);
}

static bool write_one(struct tw_snapshots *snapshots, struct tw_pending_snapshot *taken,
		      struct tw_error *err)
{
	struct tw_session *session = snapshots->session;
	struct tw_capture *capture = &taken->capture;
	fit_to_file(session, capture, &taken->info);
	const struct tw_capture_part *firing = tw_capture_find_tid(capture, taken->info.tid);
	bool is_cut = !firing || firing->is_cut;
	// The first snapshot is always written, and so is the end of one that has been streamed.
	bool needed = !snapshots->written || (session->options->full && !session->by_region);
	bool useless = !capture->parts.len || (session->by_region && is_cut);
	if (taken->dropped || (session->file_is_full && useless && !needed)) {
		tw_writer_omit(session->writer, TW_OMITTED_SNAPSHOTS, TW_CAUSE_MAX_SIZE, 1);
		return true;
	}
	if (taken->duration_is_rough && !is_cut)
		taken->info.duration = 0;
	if (!tw_capture_write(capture, &snapshots->file, err) ||
	    !tw_writer_end_snapshot(session->writer, &taken->info, err) ||
	    !tw_writer_publish(session->writer, err))
		return false;
	snapshots->written++;
	return true;
}

// Under --slowest, snapshots wait until the recording ends, and compete for the file's room.
static bool hold_pending(struct tw_snapshots *snapshots, struct tw_error *err)
{
	struct tw_session *session = snapshots->session;
	if (snapshots->pending_is_fitted && !session->ending)
		return true;
	snapshots->pending_is_fitted = true;
	uint64_t room = tw_session_room(session), slack = session->ending ? 0 : room / 2;
	if (!tw_pending_fit(&snapshots->pending, &session->setup.conv, room, slack, err))
		return false;
	uint64_t unspilled = 0;
	tw_vec_each(taken, &snapshots->pending) {
		if (unspilled + taken->capture.unspilled > TW_UNSPILLED_BYTES && !session->ending)
			tw_session_spill(session, &taken->capture);
		unspilled += taken->capture.unspilled;
	}
	return true;
}

// The reader refuses a file past these limits, so this leaves room for the last snapshot.
static bool nearly_at_limit(const struct tw_snapshots *snapshots)
{
	size_t threads = snapshots->file.named.len + snapshots->backlog.parts.len;
	return snapshots->written >= TW_MAX_SNAPSHOTS - 1 ||
	       snapshots->modules->written >= TW_MAX_MAPPINGS * 9 / 10 ||
	       threads + snapshots->forks >= TW_MAX_THREADS * 9 / 10;
}

static bool check_limits(struct tw_snapshots *snapshots, struct tw_error *err)
{
	struct tw_session *session = snapshots->session;
	if (session->ending)
		return true;
	bool has_rings = session->setup.buffer_bytes;
	uint64_t waiting = has_rings ? 0 : session->unsaved_bytes + snapshots->backlog.bytes;
	if (nearly_at_limit(snapshots))
		tw_session_end_early(session, TW_CAUSE_FORMAT_LIMIT, TW_REASON_FULL);
	else if (waiting >= tw_session_room(session) && session->listener)
		tw_snapshots_stop_triggers(snapshots, TW_REASON_UNKNOWN);
	else if (waiting >= tw_session_room(session))
		tw_session_end_early(session, TW_CAUSE_MAX_SIZE,
				     has_rings ? TW_REASON_UNKNOWN : TW_REASON_FULL);
	return tw_snapshots_take_typical(snapshots, err);
}

bool tw_snapshots_write(struct tw_snapshots *snapshots, struct tw_error *err)
{
	struct tw_session *session = snapshots->session;
	bool written =
		(!session->tracee.mapped.len || tw_modules_catch_up(snapshots->modules, err)) &&
		(!session->options->slowest || hold_pending(snapshots, err));
	if (!session->options->slowest || session->ending) {
		tw_vec_each(taken, &snapshots->pending)
			written = written && write_one(snapshots, taken, err);
		tw_pending_clear(&snapshots->pending);
	}
	// Regions of several threads overlap, so each waits until it is whole.
	if (written && session->listener && !session->ending)
		written = tw_live_pass_on(session, err);
	if (written && session->options->full && !session->by_region && !session->ending) {
		fit_to_file(session, session->stream, &(struct tw_snapshot){ 0 });
		written = tw_capture_write(session->stream, &snapshots->file, err);
	}
	if (snapshots->backlog.unspilled > TW_UNSPILLED_BYTES && !session->ending)
		tw_session_spill(session, &snapshots->backlog);
	return written && check_limits(snapshots, err);
}
