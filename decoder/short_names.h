/* short_names.h: the set of names within which a recording's functions are shortened. */
#pragma once

#include "decoder/functions.h"
#include "image/symbols/short_names.h"
#include "recording/reader/recording.h"

// The set has every symbol of the recording's images, whether it ran or not. So a function has the
// same short name in every command, and as FUNC that name selects none of its namesakes. Inlined
// functions join the set as they are met. Null when memory runs out.
struct tw_short_names *tw_recording_short_names(const struct tw_recording *recording,
						struct tw_functions *functions);
