/* parse.h: fills in a recording from its mapped perf.data file. */
#pragma once

#include "recording/reader/contents.h"

bool tw_parse_recording(struct tw_recording *recording, FILE *notes, struct tw_error *err);
