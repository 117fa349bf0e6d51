/* bundle.h: writes a recording, its images and their debug files as one compressed tar archive. */
#pragma once

#include "recording/reader/recording.h"

struct tw_bundle_counts {
	size_t images, debug_files, missing;
};

// Warns on `notes` about each image that cannot be found.
bool tw_bundle_write(const struct tw_recording *recording, const char *path, FILE *notes,
		     struct tw_bundle_counts *packed, struct tw_error *err);
