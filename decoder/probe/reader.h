/* reader.h: the reader for recordings of probe events. */
#pragma once

#include "decoder/functions.h"
#include "decoder/spans/reader.h"

// The recording and the functions must outlive the reader.
bool tw_probe_reader_open(const struct tw_recording *recording,
			  const struct tw_decode_options *options, struct tw_functions *functions,
			  struct tw_reader **out, struct tw_error *err);
