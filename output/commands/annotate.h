/* annotate.h: prints a function's source and disassembly, with counts and times. */
#pragma once

#include "analysis/code/disassembly.h"
#include "output/commands/query.h"

struct tw_annotate_options {
	enum tw_syntax syntax;
	bool all;                 // text also lists long stretches of code that did not run
	struct tw_search sources; // folders that hold source files
};

// The query's filter names the function.
bool tw_show_annotation(const struct tw_query *query, const struct tw_annotate_options *options,
			struct tw_error *err);
