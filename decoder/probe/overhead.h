/* overhead.h: warns when the probes' overhead is so large that the corrected times are
 * uncertain. */
#pragma once

#include "decoder/probe/tracks.h"

// One short line, for each command that shows such times.
void tw_note_overhead(const struct tw_probe_tracks *tracks, FILE *notes);
// The whole warning. It names the --except options that would remove most of the probes' calls.
// A recording does not say whether --max-overhead was given, so the caller decides whether to offer
// it.
bool tw_advise_on_overhead(const struct tw_recording *recording, bool offers_bound, FILE *notes,
			   struct tw_error *err);
