#include "collector/ptrace/translation/translation.h"

#include "base/cleanup.h"

#include <sys/mman.h>
#include <sys/resource.h>

#define SHARE_OF_LIMIT 16 // we take at most one part in so many of RLIMIT_AS

static struct tw_text *text_of(void *translation)
{
	return &((struct tw_translation *)translation)->text;
}

static size_t read_code(void *context, uint64_t address, uint8_t *bytes, size_t len)
{
	return tw_text_read(text_of(context), address, bytes, len);
}

static size_t read_volatile_code(void *context, uint64_t address, uint8_t *bytes, size_t len)
{
	return tw_text_read_volatile(text_of(context), address, bytes, len);
}

static bool admit_volatile_code(void *context, uint64_t address, const uint8_t *bytes, size_t len)
{
	struct tw_translation *translation = context;
	return tw_text_admit(&translation->text, address, bytes, len) &&
	       tw_step_queue_push_code(translation->queue, translation->tid, address, bytes, len);
}

static bool read_data(void *context, uint64_t address, void *bytes, size_t len)
{
	return pread(text_of(context)->memory_fd, bytes, len, (off_t)address) == (ssize_t)len;
}

struct tw_translation *tw_translation_create(struct tw_step_queue *queue, int memory_fd)
{
	struct tw_translation *translation = malloc(sizeof(*translation));
	if (translation)
		*translation = (struct tw_translation){
			.queue = queue,
			.code_file.fd = -1,
			.log_file.fd = -1,
			.cache.reader = { read_code, read_volatile_code, admit_volatile_code,
					  read_data, translation },
			.text.memory_fd = memory_fd,
		};
	return translation;
}

void tw_translation_destroy(struct tw_translation *translation)
{
	if (!translation)
		return;
	tw_step_queue_flush(translation->queue);
	tw_vec_each(log, &translation->logs) {
		munmap((*log)->memory, (*log)->size);
		free(*log);
	}
	if (translation->cache.memory)
		munmap(translation->cache.memory, translation->cache.size);
	tw_close_fd(&translation->code_file.fd);
	tw_close_fd(&translation->log_file.fd);
	tw_cache_free(&translation->cache);
	tw_text_free(&translation->text);
	tw_vec_free(&translation->logs);
	tw_vec_free(&translation->new_breakpoints);
	free(translation);
}

int64_t tw_translation_room(const struct tw_translation *translation, int32_t tid)
{
	struct rlimit limit;
	if (prlimit(tid, RLIMIT_AS, NULL, &limit) != 0)
		limit.rlim_cur = RLIM_INFINITY;
	return (int64_t)(limit.rlim_cur / SHARE_OF_LIMIT - translation->code_file.size -
			 translation->log_file.size);
}

void tw_translation_reset(struct tw_translation *translation)
{
	tw_step_queue_flush(translation->queue);
	tw_cache_reset(&translation->cache);
	tw_text_forget(&translation->text);
	translation->stale = false;
}
