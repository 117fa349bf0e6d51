/* encode.h: encodes the header, records and feature sections of perf.data into a buffer. */
#pragma once

#include "base/buffer.h"
#include "image/types.h"
#include "recording/format/perf.h"
#include "recording/format/private_records.h"

// The ids of a recording's perf events. A source without branches has no trace event. The
// sampled events follow these.
enum tw_event_id { TW_ID_TRACE = 1, TW_ID_SIDEBAND, TW_ID_PRIVATE };

// Encodes everything before the first sideband record. Returns the file header for
// tw_encode_features to complete. Until then its data size is 0, which perf takes to mean a killed
// recorder.
struct tw_perf_header tw_encode_header(struct tw_buffer *out, const struct tw_setup *setup);

// Append a record's body between a begin function, which returns the record's offset, and the
// matching end function.
size_t tw_encode_begin(struct tw_buffer *out, uint32_t type, uint16_t misc);
// Begins one whose body starts with a pid and a tid.
size_t tw_encode_begin_thread(struct tw_buffer *out, uint32_t type, uint16_t misc,
			      struct tw_stamp stamp);
void tw_encode_end(struct tw_buffer *out, size_t start);
// Ends a kernel record, which has a trailing sample_id.
void tw_encode_end_sample_id(struct tw_buffer *out, size_t start, struct tw_stamp stamp,
			     enum tw_event_id event);
size_t tw_encode_begin_private(struct tw_buffer *out, struct tw_stamp stamp,
			       enum tw_private_kind kind);
void tw_encode_end_private(struct tw_buffer *out, size_t start);

void tw_encode_omission(struct tw_buffer *out, struct tw_omission omission);
// A path or a thread's name, with its NUL and padding.
void tw_encode_name(struct tw_buffer *out, const char *name);
// An entry of the build-id feature section.
void tw_encode_build_id(struct tw_buffer *table, uint16_t cpumode, const char *name,
			struct tw_build_id id);

// Encodes the feature sections that follow the data, which ends at `data_end`. Completes `header`.
void tw_encode_features(struct tw_buffer *out, const struct tw_setup *setup,
			const struct tw_buffer *build_ids, uint64_t data_end,
			struct tw_perf_header *header);
