#include "recording/reader/state.h"

#include "base/limits.h"

void tw_parser_free(struct tw_parser *parser)
{
	tw_attrs_free(&parser->events);
	tw_map_free(&parser->names);
	tw_map_free(&parser->build_id_of_name);
	tw_map_free(&parser->thread_of_tid);
	tw_vec_free(&parser->build_ids);
	tw_vec_free(&parser->changes);
	tw_vec_free(&parser->code);
	tw_map_free(&parser->jitdumps);
	tw_vec_free(&parser->kernel.identity.modules);
	tw_vec_free(&parser->kernel.changes);
	tw_map_free(&parser->kernel.bpf_code);
	tw_vec_free(&parser->chunks);
	tw_vec_free(&parser->losses);
	tw_map_free(&parser->space_of_pid);
	tw_map_free(&parser->buffer_of_key);
	tw_vec_free(&parser->buffers);
	tw_buffer_free(&parser->blob);
}

const void *tw_parser_copy(struct tw_parser *parser, const void *bytes, size_t len)
{
	void *copy = malloc(len + 1);
	if (copy && tw_vec_push(&parser->recording->copies, copy))
		return len ? memcpy(copy, bytes, len) : copy;
	free(copy);
	return NULL;
}

const char *tw_parser_intern(struct tw_parser *parser, const char *text)
{
	size_t len = strlen(text);
	for (uint64_t key = tw_hash_bytes(text, len);; key++) {
		const uint64_t *index = tw_map_find(&parser->names, key);
		if (!index) {
			size_t next = parser->recording->copies.len;
			const char *copy = tw_parser_copy(parser, text, len + 1);
			return copy && tw_map_set(&parser->names, key, next) ? copy : NULL;
		}
		const char *known = parser->recording->copies.items[*index];
		if (!strcmp(known, text))
			return known;
	}
}

void tw_parser_add_time(struct tw_parser *parser, uint64_t time)
{
	if (time && (!parser->first || time < parser->first))
		parser->first = time;
	parser->last = TW_MAX(parser->last, time);
}

bool tw_parser_check_limit(const struct tw_parser *parser, size_t count, size_t limit,
			   const char *what, struct tw_error *err)
{
	return count < limit ||
	       tw_fail(err, TW_LIMIT, "record for a shorter time, or fewer processes",
		       "%s is past the limit of %s %s", parser->recording->path,
		       tw_show_count(limit).text, what);
}

struct tw_thread *tw_parser_thread(struct tw_parser *parser, int32_t pid, int32_t tid,
				   struct tw_error *err)
{
	struct tw_recording *recording = parser->recording;
	const uint64_t *index = tw_map_find(&parser->thread_of_tid, (uint32_t)tid);
	if (!index) {
		if (!tw_parser_check_limit(parser, recording->threads.len, TW_MAX_THREADS,
					   "threads", err))
			return NULL;
		struct tw_thread thread = { .pid = tid, .tid = tid, .name = "" };
		if (!tw_map_set(&parser->thread_of_tid, (uint32_t)tid, recording->threads.len) ||
		    !tw_vec_push(&recording->threads, thread)) {
			(void)tw_fail_memory(err);
			return NULL;
		}
	}
	struct tw_thread *thread =
		index ? &recording->threads.items[*index] : tw_vec_last(&recording->threads);
	if (pid >= 0)
		thread->pid = pid;
	return thread;
}

bool tw_parser_end_snapshot(struct tw_parser *parser, const struct tw_snapshot *snapshot,
			    struct tw_error *err)
{
	struct tw_recording *recording = parser->recording;
	return tw_parser_check_limit(parser, recording->snapshots.len, TW_MAX_SNAPSHOTS,
				     "snapshots", err) &&
	       (!snapshot->tid || tw_parser_thread(parser, snapshot->pid, snapshot->tid, err)) &&
	       (tw_vec_push(&recording->snapshots, *snapshot) || tw_fail_memory(err));
}
