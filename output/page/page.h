/* page.h: writes the filtered spans as one self-contained HTML file.
 *
 * The file is a fixed page around one block of base64, which holds everything from the recording.
 * So no name can be taken for markup. js/data.js describes the block, and decodes it. */
#pragma once

#include "output/export/export.h"

// Past TW_MAX_PAGE_SPANS it merges spans, and says so in a note.
tw_export_format tw_export_page;
