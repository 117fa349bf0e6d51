#include "collector/sources/pt/ring.h"

#include "base/tsc.h"
#include "recording/format/packets.h"

#include <errno.h>
#include <sys/ioctl.h>

// This many zeros after the head mean that the ring has not wrapped: no run of PAD packets is
// nearly so long.
#define ZEROS_IF_UNWRITTEN 1024

// Each context switch adds about 70 bytes, and they pile up while a snapshot is written.
static uint64_t sideband_bytes(uint64_t bytes)
{
	return TW_MIN(TW_MAX(bytes / 16, 2 * TW_PAGE_BYTES), 64 * TW_PAGE_BYTES);
}

uint64_t tw_pt_ring_cost(uint64_t bytes)
{
	return TW_PAGE_BYTES + sideband_bytes(bytes) + bytes;
}

bool tw_pt_ring_open(const struct tw_pt_ring_config *config, int32_t tid, uint64_t bytes,
		     struct tw_event *out, struct tw_pt_open_error *failure)
{
	struct tw_pt_setup setup = tw_pt_choose(&config->pmu, config->timing, bytes);
	struct perf_event_attr attr = {
		.type = config->pmu.type,
		.config = tw_pt_config(&config->pmu, &setup),
		.sample_period = 1,
		.disabled = true,
		.context_switch = true,
		.mmap = true,
		.mmap2 = true,
		.watermark = true,
		.wakeup_watermark = sideband_bytes(bytes) / 4,
		// The driver also fills a streaming ring in chunks of this size, and stops when no
		// whole chunk is free.
		.aux_watermark = TW_MIN(TW_MAX(bytes / 8, TW_PAGE_BYTES), 256 * TW_PAGE_BYTES),
	};
	int fd = (config->kernel ? tw_event_open_with_kernel : tw_event_open)(attr, tid);
	if (fd >= 0 && tw_event_map(fd, sideband_bytes(bytes), bytes, config->streaming, out))
		return true;
	*failure =
		(struct tw_pt_open_error){ errno, fd >= 0 && (errno == EPERM || errno == ENOMEM) };
	return false;
}

// These ioctls cannot fail on an open event, even after its thread has gone.
void tw_pt_ring_start(const struct tw_event *ring)
{
	if (ring->page)
		ioctl(ring->fd, PERF_EVENT_IOC_ENABLE, 0);
}

void tw_pt_ring_stop(const struct tw_event *ring)
{
	if (ring->page)
		ioctl(ring->fd, PERF_EVENT_IOC_DISABLE, 0);
}

uint64_t tw_pt_ring_head(const struct tw_event *ring)
{
	return __atomic_load_n(&ring->page->aux_head, __ATOMIC_ACQUIRE);
}

struct tw_pt_bytes tw_pt_ring_bytes(const struct tw_event *ring, uint64_t position, size_t len)
{
	size_t start = position & (ring->aux_bytes - 1);
	size_t first = TW_MIN(len, ring->aux_bytes - start);
	return (struct tw_pt_bytes){ .parts = { { ring->aux + start, first },
						{ ring->aux, len - first } } };
}

bool tw_pt_ring_is_unwritten(const struct tw_event *ring, size_t offset)
{
	static const uint8_t zeros[ZEROS_IF_UNWRITTEN];
	return !memcmp(ring->aux + TW_MIN(offset, ring->aux_bytes - sizeof(zeros)), zeros,
		       sizeof(zeros));
}

struct tw_pt_bytes tw_pt_ring_history(const struct tw_event *ring)
{
	size_t head = tw_pt_ring_head(ring) & (ring->aux_bytes - 1);
	size_t rest = ring->aux_bytes - head;
	struct tw_pt_bytes bytes = { .parts = { { ring->aux + head, 0 }, { ring->aux, head } } };
	bytes.wrapped = rest < ZEROS_IF_UNWRITTEN || !tw_pt_ring_is_unwritten(ring, head);
	if (!bytes.wrapped)
		return bytes;
	bytes.parts[0].len = rest;
	for (size_t i = 0; i < 2 && (i == 0 || !bytes.parts[0].len); i++) {
		size_t useless = tw_find_timed_psb(bytes.parts[i].data, bytes.parts[i].len,
						   tw_rdtsc(), &bytes.first_tsc);
		bytes.parts[i].data += useless;
		bytes.parts[i].len -= useless;
	}
	return bytes;
}

struct tw_pt_bytes tw_pt_ring_unread(const struct tw_event *ring, uint64_t head)
{
	uint64_t tail = ring->page->aux_tail;
	return tw_pt_ring_bytes(ring, tail, head > tail ? head - tail : 0);
}

void tw_pt_ring_consume(struct tw_event *ring, uint64_t head)
{
	__atomic_store_n(&ring->page->aux_tail, head, __ATOMIC_RELEASE);
}
