/* private_records.h: what tickwise adds to perf.data, as docs/format.md lays it out.
 *
 * Each addition is the raw data of one sample. Later releases may add kinds and append fields
 * without a new version: a reader passes over what it does not know. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "recording/format/metadata.h"

#define TW_FORMAT_VERSION 1
#define TW_ADDITION_MAGIC 0x73697774 // "twis"

enum tw_addition_kind {
	TW_ADDITION_SETUP = 1,
	TW_ADDITION_SNAPSHOT,
	TW_ADDITION_CLOCK,
	TW_ADDITION_HOLD,
	TW_ADDITION_UNTRACED,
	TW_ADDITION_BLOB,
	TW_ADDITION_PIECE, // about the next AUXTRACE record
};

// `len` bytes follow.
struct tw_addition {
	uint32_t magic;
	uint16_t version, kind;
	uint32_t len;
};

void tw_setup_encode(struct tw_buffer *out, const struct tw_setup *setup);
// Its strings point into the cursor's bytes.
struct tw_setup tw_setup_decode(struct tw_cursor *in);

// The thread and the time are the sample's own, and are left out.
void tw_snapshot_encode(struct tw_buffer *out, const struct tw_snapshot *snapshot);
struct tw_snapshot tw_snapshot_decode(struct tw_cursor *in);
