/* annotate.h: a function's source and disassembly, with exact counts and with times. */
#pragma once

#include "analysis/code/disassembly.h"
#include "output/commands/query.h"

struct tw_annotate_options {
	enum tw_syntax syntax;
	bool all; // text also lists long stretches that did not run
	const char *const *source_folders;
	size_t source_folder_count;
	FILE *notes;
};

// FUNC is the choice's function.
bool tw_show_annotation(const struct tw_query *query, const struct tw_annotate_options *options,
			struct tw_error *err);
