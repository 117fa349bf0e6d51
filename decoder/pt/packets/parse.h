/* parse.h: parses the bytes of one segment into a scan. */
#pragma once

#include "decoder/pt/packets/scan.h"

// Reuses the arrays of `scan`. False when memory runs out.
bool tw_scan_segment(const struct tw_pt_segment *segment, const struct tw_pt_setup *setup,
		     struct tw_scan *scan);
