/* verify.h: tests guessed images against the trace.
 *
 * Where perf recorded no build-id, this machine's vDSO or the file at the recorded path may well be
 * the code that ran. Other code soon contradicts the packets, so a trial decoding tells. A vmlinux
 * is a guess too, whatever its build-id, unless the user has named it. */
#pragma once

#include "decoder/track.h"

// Lets the recording use the guesses that the trace decodes against, and warns once of them. Call
// it before a flow is opened. It does nothing if there are no guesses.
bool tw_verify_guessed_images(const struct tw_recording *recording,
			      const struct tw_decode_options *options, struct tw_error *err);
