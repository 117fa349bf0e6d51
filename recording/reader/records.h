/* records.h: iterates over the records of a perf.data file.
 *
 * File mode and pipe mode, compressed or not, all give the same sequence: attributes first, then
 * data records. Each feature section is delivered as a record too. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

struct tw_raw_record {
	uint32_t type;
	uint16_t misc; // of a TW_PERF_FEATURE, its number
	// For TW_PERF_ATTR, `body` is the attribute and `payload` its ids. For TW_PERF_AUXTRACE,
	// `payload` is the trace, or as much of it as the file holds.
	struct tw_cursor body, payload;
	bool transient; // it was compressed, and its bytes last only for the callback
};

enum tw_ending {
	TW_ENDING_CLEAN,
	TW_ENDING_UNFINISHED, // the recorder never closed the file
	TW_ENDING_TRUNCATED,
	TW_ENDING_DAMAGED, // a record is malformed, so the next one cannot be located
};

struct tw_record_scan {
	const char *path;
	struct tw_cursor file;
	// Called for each record. Sets `record->body.overrun` if it is too short for its type.
	bool (*visit)(void *context, struct tw_raw_record *record, struct tw_error *err);
	void *context;
	enum tw_ending ending;
	uint64_t ending_at; // an offset in the file
};

// Truncation or damage after the header and attributes is no failure: it only sets `ending`.
bool tw_scan_records(struct tw_record_scan *scan, struct tw_error *err);
