/* bundle.h: writes a recording, its images and their debug files as one compressed tar archive. */
#pragma once

#include "recording/reader/recording.h"

struct tw_packed {
	size_t images, debug_files, missing;
};

// Each image that cannot be found gets a note.
bool tw_bundle_write(const struct tw_recording *recording, const char *path, FILE *notes,
		     struct tw_packed *packed, struct tw_error *err);
