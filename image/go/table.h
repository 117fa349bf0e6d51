/* table.h: reads the table of functions that every Go program carries for its own tracebacks (the
 * "pclntab"), as Go 1.18 and later lay it out. Private to image/.
 *
 * runtime/symtab.go in Go's source defines it. A table that is damaged gives empty answers. */
#pragma once

#include "image/elf/state.h"

struct tw_go_table {
	uint32_t count;          // of functions; 0 if the image has no table
	bool has_start_lines;    // from Go 1.20 on
	uint64_t text, funcdata; // what offsets to code, and to a function's other data, count from
	struct tw_cursor names, units, files, values, functions;
};

// Never null.
const struct tw_go_table *tw_go_table(struct tw_image *image);

struct tw_go_function {
	uint64_t start, end;
	const char *name;
	uint32_t files, lines, inlined; // offsets of value tables; 0 for none
	uint32_t unit;                  // the index of its first file
	uint64_t inline_tree;           // its address, or 0
};

// False if that entry is damaged.
bool tw_go_function(const struct tw_go_table *table, uint32_t index, struct tw_go_function *out);
// The index of the last function that starts at or before an address; UINT32_MAX if none does.
uint32_t tw_go_function_before(const struct tw_go_table *table, uint64_t address);

// These give null for an offset or an index that leads to no text.
const char *tw_go_name(const struct tw_go_table *table, uint32_t offset);
const char *tw_go_file(const struct tw_go_table *table, const struct tw_go_function *function,
		       int32_t index);

// Walks a table that gives a value to each address of a function. `value` holds from `start` up to
// `end`.
struct tw_go_values {
	struct tw_cursor in;
	uint64_t start, end, limit;
	int32_t value;
};

struct tw_go_values tw_go_values(const struct tw_go_table *table,
				 const struct tw_go_function *function, uint32_t offset);
bool tw_go_values_next(struct tw_go_values *values);
