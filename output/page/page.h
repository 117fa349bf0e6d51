/* page.h: writes the chosen spans as one HTML file that needs nothing else.
 *
 * The file is a fixed page around one block of base64, which holds everything from the recording.
 * So no name can be taken for markup. js/data.js describes the block from the reading side. */
#pragma once

#include "output/export/export.h"

// Fails with TW_LIMIT past TW_MAX_PAGE_SPANS.
bool tw_export_page(const struct tw_export *job, struct tw_error *err);
