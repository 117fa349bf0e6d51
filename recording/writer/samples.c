#include "recording/writer/samples.h"

#include "recording/writer/state.h"

void tw_encode_sample(struct tw_buffer *out, int32_t pid, int32_t tid,
		      const struct tw_sampling *sampling, const struct tw_sample *sample)
{
	struct tw_sample_record record = {
		.id = TW_FIRST_SAMPLED_ID + sample->event,
		.ip = sample->ip,
		.pid = pid,
		.tid = tid,
		.time = sample->time,
		.address = sample->address,
		.period = sampling->events[sample->event].period,
		.weight = sample->duration,
	};
	size_t start = tw_encode_begin(out, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER);
	tw_buffer_add(out, &record, sizeof(record));
	tw_encode_end(out, start);
}

void tw_writer_samples(struct tw_writer *writer, const void *records, size_t len)
{
	tw_buffer_add(&writer->records, records, len);
	tw_writer_flush_if_due(writer);
}
