#include "recording/reader/live.h"

#include "recording/reader/steps.h"

bool tw_live_recording_open(struct tw_live_recording *live, struct tw_error *err)
{
	*live = (struct tw_live_recording){ .recording = calloc(1, sizeof(*live->recording)),
					    .parser = calloc(1, sizeof(*live->parser)) };
	if (!live->recording || !live->parser || !(live->recording->path = strdup("the recording")))
		return tw_fail_memory(err);
	live->parser->recording = live->recording;
	return tw_object_table_create(NULL, &(tw_members){ 0 }, (struct timespec){ 0 },
				      &live->recording->object_table, err);
}

void tw_live_recording_close(struct tw_live_recording *live)
{
	if (live->parser)
		tw_parser_free(live->parser);
	free(live->parser);
	tw_recording_close(&live->recording);
}

static bool change_space(struct tw_live_recording *live, struct tw_stamp stamp,
			 struct tw_sideband_event change, struct tw_error *err)
{
	change.time = stamp.time;
	change.pid = stamp.pid;
	change.tid = stamp.tid;
	live->changes++;
	if (change.name && !(change.name = tw_parser_intern(live->parser, change.name)))
		return tw_fail_memory(err);
	return tw_parser_thread(live->parser, change.pid, change.tid, err) &&
	       tw_replay_change(live->parser, &change, err);
}

static bool add_code(struct tw_live_recording *live, int32_t pid, const struct tw_blob *blob,
		     struct tw_error *err)
{
	struct tw_space *space = tw_replay_space(live->parser, pid, err);
	struct tw_cursor in = tw_cursor_over(blob->data, blob->len);
	const char *image = tw_cursor_string(&in);
	live->changes++;
	for (struct tw_code_record code; space && tw_code_record_decode(&in, &code);)
		if (!tw_replay_code(live->parser, space, image, &code, err))
			return false;
	return space;
}

static bool add_blob(struct tw_live_recording *live, const struct tw_live_record *record,
		     struct tw_error *err)
{
	struct tw_blob blob = { .kind = record->blob,
				.data = tw_parser_copy(live->parser, record->bytes, record->len),
				.len = record->len };
	if (blob.data && blob.kind == TW_BLOB_CODE)
		return add_code(live, record->stamp.pid, &blob, err);
	return (blob.data && tw_vec_push(&live->recording->blobs, blob)) || tw_fail_memory(err);
}

bool tw_live_recording_add(struct tw_live_recording *live, const struct tw_live_record *record,
			   struct tw_error *err)
{
	struct tw_sideband_event change;
	switch (record->kind) {
	case TW_LIVE_SETUP:
		live->recording->setup = *record->setup;
		live->recording->began = record->stamp.time;
		return tw_finalize_setup(live->parser, err);
	case TW_LIVE_BLOB:
		return add_blob(live, record, err);
	case TW_LIVE_FORK:
		change = (struct tw_sideband_event){ .type = PERF_RECORD_FORK,
						     .ppid = record->parent,
						     .ptid = record->parent };
		break;
	case TW_LIVE_EXEC:
		change = (struct tw_sideband_event){ .type = PERF_RECORD_COMM,
						     .name = "",
						     .exec = true };
		break;
	case TW_LIVE_MMAP:
		change = (struct tw_sideband_event){ .type = PERF_RECORD_MMAP,
						     .name = record->mmap->name,
						     .start = record->mmap->start,
						     .size = record->mmap->size,
						     .offset = record->mmap->offset,
						     .build_id = record->mmap->build_id };
		break;
	default:
		return true;
	}
	return change_space(live, record->stamp, change, err);
}

const struct tw_space *tw_live_recording_space(struct tw_live_recording *live, int32_t pid,
					       struct tw_error *err)
{
	return tw_replay_space(live->parser, pid, err);
}
