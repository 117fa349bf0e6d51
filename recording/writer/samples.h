/* samples.h: writes the samples of perf events as SAMPLE records. */
#pragma once

#include "base/buffer.h"
#include "recording/format/metadata.h"

struct tw_writer;

// Samples are encoded when a snapshot is taken, so that its size in the file is known then.
void tw_encode_sample(struct tw_buffer *out, int32_t pid, int32_t tid,
		      const struct tw_sampling *sampling, const struct tw_sample *sample);
// Adds what tw_encode_sample made to the open snapshot.
void tw_writer_samples(struct tw_writer *writer, const void *records, size_t len);
