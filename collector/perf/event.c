#include "collector/perf/event.h"

#include "base/cleanup.h"
#include "base/vec.h"
#include "collector/host/machine.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_event(struct perf_event_attr attr, int32_t tid, int cpu)
{
	attr.size = sizeof(attr);
	return tw_keep_descriptors_free(
		(int)syscall(SYS_perf_event_open, &attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC));
}

static struct perf_event_attr with_times(struct perf_event_attr attr)
{
	attr.exclude_hv = attr.sample_id_all = true;
	attr.sample_type = PERF_SAMPLE_TIME;
	return attr;
}

int tw_event_open(struct perf_event_attr attr, int32_t tid)
{
	attr.exclude_kernel = true;
	return open_event(with_times(attr), tid, -1);
}

int tw_event_open_with_kernel(struct perf_event_attr attr, int32_t tid)
{
	return open_event(with_times(attr), tid, -1);
}

int tw_event_open_on_cpu(struct perf_event_attr attr, int cpu)
{
	return open_event(with_times(attr), -1, cpu);
}

int tw_event_open_exactly(struct perf_event_attr attr, int32_t tid)
{
	return open_event(attr, tid, -1);
}

bool tw_event_map(int fd, size_t data_bytes, size_t aux_bytes, bool streaming, struct tw_event *out)
{
	size_t aux_offset = TW_PAGE_BYTES + data_bytes;
	struct perf_event_mmap_page *page =
		mmap(NULL, aux_offset, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	void *aux = NULL;
	if (page != MAP_FAILED && aux_bytes) {
		page->aux_offset = aux_offset;
		page->aux_size = aux_bytes;
		// Nothing but the protection chooses between overwriting and streaming.
		aux = mmap(NULL, aux_bytes, PROT_READ | (streaming ? PROT_WRITE : 0), MAP_SHARED,
			   fd, (off_t)aux_offset);
	}
	if (page != MAP_FAILED && aux != MAP_FAILED) {
		*out = (struct tw_event){ fd, page, data_bytes, aux, aux_bytes };
		return true;
	}
	int number = errno;
	if (page != MAP_FAILED)
		munmap(page, aux_offset);
	close(fd);
	errno = number;
	return false;
}

void tw_event_close(struct tw_event *event)
{
	if (!event->page)
		return;
	if (event->aux)
		munmap((void *)event->aux, event->aux_bytes);
	munmap(event->page, TW_PAGE_BYTES + event->data_bytes);
	tw_close_fd(&event->fd);
	*event = (struct tw_event){ 0 };
}

bool tw_event_time_conv(const struct tw_event *event, struct tw_time_conv *out)
{
	const volatile struct perf_event_mmap_page *page = event->page;
	uint32_t sequence;
	bool known;
	do {
		sequence = page->lock;
		known = page->cap_user_time_zero;
		*out = (struct tw_time_conv){ page->time_zero, page->time_mult, page->time_shift };
	} while (page->lock != sequence || (sequence & 1));
	return known;
}

// Records are made of aligned words, so reading them word by word joins one that wraps.
static const void *word_at(const struct tw_event *event, uint64_t position)
{
	return (const uint8_t *)event->page + TW_PAGE_BYTES + (position & (event->data_bytes - 1));
}

size_t tw_event_waiting(const struct tw_event *event)
{
	return __atomic_load_n(&event->page->data_head, __ATOMIC_ACQUIRE) - event->page->data_tail;
}

uint32_t tw_event_next_type(const struct tw_event *event)
{
	if (!tw_event_waiting(event))
		return 0;
	return ((const struct perf_event_header *)word_at(event, event->page->data_tail))->type;
}

size_t tw_event_copy_next(struct tw_event *event, uint64_t *words, size_t bytes)
{
	if (!tw_event_waiting(event))
		return 0;
	uint64_t tail = event->page->data_tail;
	size_t size = ((const struct perf_event_header *)word_at(event, tail))->size;
	for (size_t at = 0; at < TW_MIN(size, bytes); at += sizeof(*words))
		*words++ = *(const uint64_t *)word_at(event, tail + at);
	// The kernel may overwrite the record as soon as it sees this.
	__atomic_store_n(&event->page->data_tail, tail + size, __ATOMIC_RELEASE);
	return size;
}

bool tw_event_next(struct tw_event *event, struct tw_event_record *out)
{
	if (!tw_event_waiting(event))
		return false;
	uint64_t tail = event->page->data_tail;
	const struct perf_event_header *header = word_at(event, tail);
	*out = (struct tw_event_record){
		.type = header->type,
		.time = *(const uint64_t *)word_at(event, tail + header->size - 8),
	};
	if (header->type == PERF_RECORD_SWITCH) {
		out->out = header->misc & PERF_RECORD_MISC_SWITCH_OUT;
		out->preempted = header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
	} else if (header->type == PERF_RECORD_AUX) {
		out->aux_end = *(const uint64_t *)word_at(event, tail + 8) +
			       *(const uint64_t *)word_at(event, tail + 16);
		out->aux_flags = *(const uint64_t *)word_at(event, tail + 24);
	}
	// The kernel may overwrite the record as soon as it sees this.
	__atomic_store_n(&event->page->data_tail, tail + header->size, __ATOMIC_RELEASE);
	return true;
}

void tw_event_clear_wakeups(int epoll_fd)
{
	struct epoll_event ready[64];
	while (epoll_wait(epoll_fd, ready, TW_COUNT(ready), 0) == TW_COUNT(ready))
		continue;
}
