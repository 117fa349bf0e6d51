/* causes.h: splits a slow call's extra time among its causes, and puts each into words. */
#pragma once

#include "analysis/explain/contrast.h"
#include "analysis/explain/divergence.h"
#include "analysis/explain/explain.h"
#include "base/buffer.h"

// Fills in the explanation's causes, largest first. Its calls must be set.
bool tw_causes_find(struct tw_timeline *timeline, const tw_contrast *contrast,
		    const struct tw_trails *trails, struct tw_explanation *explanation,
		    struct tw_error *err);

// "table.c:42", or "insert+0x1c" without debug info.
void tw_place_describe(const struct tw_addr_location *place, struct tw_buffer *out);
