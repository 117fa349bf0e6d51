/* encode.h: the bytes of a perf.data file that we write: its head, its records and its tables. */
#pragma once

#include "base/buffer.h"
#include "recording/format/perf.h"
#include "recording/format/private_records.h"
#include "recording/writer/writer.h"

// The ids of a recording's events. One by `probe` has no trace event.
enum tw_event_id { TW_ID_TRACE = 1, TW_ID_SIDEBAND, TW_ID_ADDITIONS };

// Everything up to the first sideband record. The header is also given back, to be completed when
// the file is: until then it says that there is no data, which perf takes for a killed recorder.
struct tw_perf_header tw_encode_head(struct tw_buffer *out, const struct tw_setup *setup);

// A record's body goes between a begin, which returns where the record starts, and an end.
size_t tw_encode_begin(struct tw_buffer *out, uint32_t type, uint16_t misc);
// Begins one whose body starts with a pid and a tid.
size_t tw_encode_begin_about(struct tw_buffer *out, uint32_t type, uint16_t misc,
			     struct tw_stamp stamp);
void tw_encode_end(struct tw_buffer *out, size_t start);
// Ends one of the kernel's records, which say whom they are about.
void tw_encode_end_stamped(struct tw_buffer *out, size_t start, struct tw_stamp stamp,
			   enum tw_event_id event);
size_t tw_encode_begin_addition(struct tw_buffer *out, struct tw_stamp stamp,
				enum tw_addition_kind kind);
void tw_encode_end_addition(struct tw_buffer *out, size_t start);

// A path or a thread's name, with its NUL and padding.
void tw_encode_name(struct tw_buffer *out, const char *name);
// An entry of the table of build-ids.
void tw_encode_build_id(struct tw_buffer *table, const char *name, struct tw_build_id id);

// The tables that follow the data, which ends at `data_end`. Completes the header.
void tw_encode_tables(struct tw_buffer *out, const struct tw_setup *setup,
		      const struct tw_buffer *build_ids, uint64_t data_end,
		      struct tw_perf_header *header);
