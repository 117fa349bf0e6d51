/* parse_samples.c: collects the samples of page faults and of --event. */
#include "recording/reader/steps.h"

bool tw_is_sampled_event(const struct tw_parser *parser, const struct tw_raw_record *record)
{
	struct tw_cursor body = record->body;
	return record->type == PERF_RECORD_SAMPLE &&
	       tw_cursor_le(&body, 8) - TW_FIRST_SAMPLED_ID <
		       parser->recording->setup.sampling.count;
}

bool tw_parse_sampled_event(struct tw_parser *parser, struct tw_raw_record *record,
			    struct tw_error *err)
{
	struct tw_sample_record stored;
	if (!tw_cursor_read(&record->body, &stored, sizeof(stored)) || stored.tid <= 0)
		return true;
	struct tw_sample sample = { stored.time, stored.ip, stored.address,
				    TW_MIN(stored.weight, UINT32_MAX),
				    stored.id - TW_FIRST_SAMPLED_ID };
	struct tw_thread *thread = tw_parser_thread(parser, stored.pid, stored.tid, err);
	return thread && (tw_vec_push(&thread->samples, sample) || tw_fail_memory(err));
}
