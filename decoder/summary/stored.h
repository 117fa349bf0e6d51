/* stored.h: a summary as it is kept in a recording. docs/format.md gives the layout.
 *
 * A function is stored by its image and address, and also by name, for when the image is missing.
 */
#pragma once

#include "decoder/functions.h"
#include "decoder/summary/summary.h"

#define TW_SUMMARY_VERSION 1

// These numbers are stored in recordings. Sections come in this order.
enum tw_summary_section {
	TW_SECTION_TOTALS = 1,
	TW_SECTION_IMAGES,
	TW_SECTION_FUNCTIONS,
	TW_SECTION_EDGES,
	TW_SECTION_STACKS,
	TW_SECTION_RANGES,
};

// `recording` has the images of `functions`.
bool tw_summary_encode(const struct tw_summary *summary, const struct tw_recording *recording,
		       struct tw_functions *functions, struct tw_buffer *out, struct tw_error *err);
// Reads the recording's summary, and adds its functions to `functions`. `out` must start zeroed,
// and be freed even after a failure.
bool tw_summary_decode(const struct tw_recording *recording, struct tw_functions *functions,
		       struct tw_summary *out, struct tw_error *err);
