#include "collector/session/session.h"

uint64_t tw_session_room(const struct tw_session *session)
{
	// For what is still to be written beside snapshots: mappings, and the trigger's histogram.
	uint64_t max_size = tw_max_size(session->options);
	uint64_t spare = TW_MIN(max_size / 16, 256 << 10);
	uint64_t used = tw_writer_final_size(session->writer) + spare;
	return session->file_is_full ? 0 : max_size - TW_MIN(used, max_size);
}

uint64_t tw_session_long_call_room(const struct tw_session *session)
{
	// Many threads may be in long calls at once, and all of them fill the spool.
	bool spool_is_full = session->spool.bytes / 2 > tw_max_size(session->options);
	return spool_is_full ? 0 : tw_session_room(session) / 2;
}

void tw_session_spill(struct tw_session *session, struct tw_capture *capture)
{
	struct tw_spool *spool = &session->spool;
	if ((spool->is_open || tw_spool_open(spool, session->options->output)) &&
	    tw_capture_spill(capture, spool))
		return;
	capture->unspilled = 0;
	if (!session->noted_spool)
		tw_note(session->notes,
			"trace waits in memory, up to --max-size, as a temporary file cannot be written: %m");
	session->noted_spool = true;
}

void tw_session_end_early(struct tw_session *session, enum tw_omission_cause cause,
			  enum tw_reason reason)
{
	if (!session->stopped_early)
		tw_writer_omit(session->writer, TW_OMITTED_REST, cause, 1);
	session->stopped_early = true;
	tw_session_end(session, reason, 0, 0);
}
