/* overhead.h: warns when the probes' overhead is so large that the corrected times are
 * uncertain. */
#pragma once

#include "decoder/probe/tracks.h"

// The note names the --except options that would remove most of the probes' calls, and
// offers --max-overhead.
bool tw_note_overhead(const struct tw_recording *recording, const struct tw_probe_tracks *tracks,
		      struct tw_catalog *catalog, struct tw_functions *functions, FILE *notes,
		      struct tw_error *err);
