/* records.h: walks the records of a perf.data file, whichever way perf has framed them.
 *
 * Files and pipes, plain and compressed, all give one sequence: the attributes first, then the
 * records, with each table of features as a record too. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

struct tw_record {
	uint32_t type;
	uint16_t misc; // of a TW_PERF_FEATURE, its number
	// Of a TW_PERF_ATTR, the attribute and its ids. Of a TW_PERF_AUXTRACE, `payload` is the
	// trace, or as much of it as the file holds.
	struct tw_cursor body, payload;
	bool transient; // it was compressed, and its bytes last only for the callback
};

enum tw_ending {
	TW_ENDING_WHOLE,
	TW_ENDING_UNFINISHED, // the recorder never closed the file
	TW_ENDING_CUT,
	TW_ENDING_DAMAGED, // a record makes no sense, so nothing after it can be found
};

struct tw_scan {
	const char *path;
	struct tw_cursor file;
	// Sets `record->body.overrun` if the record is too short for its kind.
	bool (*visit)(void *context, struct tw_record *record, struct tw_error *err);
	void *context;
	enum tw_ending ending;
	uint64_t ending_at; // an offset in the file
};

bool tw_is_perf_data(const uint8_t *bytes, size_t len);
// A bad ending is no failure, provided that the file's head is there.
bool tw_scan(struct tw_scan *scan, struct tw_error *err);
