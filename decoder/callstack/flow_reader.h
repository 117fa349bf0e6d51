/* flow_reader.h: the reader for recordings that hold branches. */
#pragma once

#include "decoder/functions.h"
#include "decoder/pt/flow.h"
#include "decoder/spans/reader.h"

// The recording, the flow and the functions must outlive the reader.
bool tw_flow_reader_open(const struct tw_recording *recording, struct tw_flow *flow,
			 struct tw_functions *functions, struct tw_reader **out,
			 struct tw_error *err);
