/* private_records.h: the records that tickwise adds to perf.data; docs/format.md has their layout.
 *
 * Each is the PERF_SAMPLE_RAW data of one sample, so perf accepts it. Later releases may add kinds
 * and append fields without a new version: a reader skips what it does not know. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "recording/format/metadata.h"
#include "recording/format/omission.h"

#define TW_FORMAT_VERSION 1
#define TW_PRIVATE_MAGIC 0x73697774 // "twis"

enum tw_private_kind {
	TW_PRIVATE_SETUP = 1,
	TW_PRIVATE_SNAPSHOT,
	TW_PRIVATE_CLOCK,
	TW_PRIVATE_HOLD,
	TW_PRIVATE_UNTRACED,
	TW_PRIVATE_BLOB,
	TW_PRIVATE_PIECE, // padding and loss of the next AUXTRACE record
	TW_PRIVATE_OMISSION,
	TW_PRIVATE_SAMPLING,
};

// `len` bytes follow.
struct tw_private_header {
	uint32_t magic;
	uint16_t version, kind;
	uint32_t len;
};

void tw_setup_encode(struct tw_buffer *out, const struct tw_setup *setup);
// Its strings point into the cursor's bytes.
struct tw_setup tw_setup_decode(struct tw_cursor *in);

// The thread and the time are not encoded: the enclosing sample has them.
void tw_snapshot_encode(struct tw_buffer *out, const struct tw_snapshot *snapshot);
// Its text points into the cursor's bytes.
struct tw_snapshot tw_snapshot_decode(struct tw_cursor *in);

// The snapshot is not encoded: it is the one whose end comes next.
void tw_omission_encode(struct tw_buffer *out, const struct tw_omission *omission);
struct tw_omission tw_omission_decode(struct tw_cursor *in);

void tw_sampling_encode(struct tw_buffer *out, const struct tw_sampling *sampling);
// Leaves out the events past TW_MAX_SAMPLED.
struct tw_sampling tw_sampling_decode(struct tw_cursor *in);
