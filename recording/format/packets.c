#include "recording/format/packets.h"

#include "base/vec.h"

#include <immintrin.h>
#include <intel-pt.h>

// A PSB is the byte pair 02 82, eight times. So wherever it starts, it fills a 32-bit vector lane
// with one of these two values.
enum { PAIRS_EVEN = (int)0x82028202, PAIRS_ODD = 0x02820282 };

// These two skip, from `at`, the whole vectors that have no such lane.
__attribute__((target("avx2"))) static size_t skip_avx2(const uint8_t *bytes, size_t at, size_t len)
{
	for (; at + sizeof(__m256i) <= len; at += sizeof(__m256i)) {
		__m256i lanes = _mm256_loadu_si256((const __m256i *)(bytes + at));
		if (_mm256_movemask_epi8(_mm256_cmpeq_epi32(lanes, _mm256_set1_epi32(PAIRS_EVEN)) |
					 _mm256_cmpeq_epi32(lanes, _mm256_set1_epi32(PAIRS_ODD))))
			break;
	}
	return at;
}

static size_t skip_sse2(const uint8_t *bytes, size_t at, size_t len)
{
	for (; at + sizeof(__m128i) <= len; at += sizeof(__m128i)) {
		__m128i lanes = _mm_loadu_si128((const __m128i *)(bytes + at));
		if (_mm_movemask_epi8(_mm_cmpeq_epi32(lanes, _mm_set1_epi32(PAIRS_EVEN)) |
				      _mm_cmpeq_epi32(lanes, _mm_set1_epi32(PAIRS_ODD))))
			break;
	}
	return at;
}

size_t tw_find_psb(const uint8_t *bytes, size_t len)
{
	bool avx2 = __builtin_cpu_supports("avx2");
	for (size_t at = 0; at < len;) {
		size_t near = avx2 ? skip_avx2(bytes, at, len) : skip_sse2(bytes, at, len);
		at = near > at + 3 ? near - 3 : at; // a PSB may start just before its first lane
		for (size_t stop = TW_MIN(near + sizeof(__m256i), len); at < stop; at++) {
			size_t end = at;
			while (end + 2 <= len && bytes[end] == 0x02 && bytes[end + 1] == 0x82)
				end += 2;
			// The packet before may end like a PSB, but none after it starts like one.
			if (end - at >= TW_PSB_BYTES)
				return end - TW_PSB_BYTES;
		}
	}
	return len;
}

const uint8_t *tw_last_psb(const uint8_t *bytes, size_t len)
{
	static const uint32_t psb[] = { PAIRS_EVEN, PAIRS_EVEN, PAIRS_EVEN, PAIRS_EVEN };
	for (const uint8_t *last; len >= sizeof(psb) && (last = memrchr(bytes, 0x82, len));) {
		len = last - bytes;
		if (len + 1 >= sizeof(psb) && !memcmp(last + 1 - sizeof(psb), psb, sizeof(psb)))
			return last + 1 - sizeof(psb);
	}
	return NULL;
}

// Reads from the PSB at `bytes` up to an error or a packet of type `last`. Returns the bytes read.
static size_t summarize(const uint8_t *bytes, size_t len, enum pt_packet_type last,
			struct tw_packet_summary *summary)
{
	struct pt_config config;
	pt_config_init(&config);
	config.begin = (uint8_t *)bytes;
	config.end = config.begin + len;
	struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
	bool more = decoder && pt_pkt_sync_set(decoder, 0) >= 0;
	size_t done = 0;
	summary->psb = true;
	for (struct pt_packet packet; more && pt_pkt_next(decoder, &packet, sizeof(packet)) > 0;) {
		summary->psbend |= packet.type == ppt_psbend;
		summary->mtc |= packet.type == ppt_mtc;
		summary->cyc |= packet.type == ppt_cyc;
		if (packet.type == ppt_tsc) {
			summary->last_tsc = packet.payload.tsc.tsc;
			summary->first_tsc = summary->tsc ? summary->first_tsc : summary->last_tsc;
			summary->tsc = true;
		}
		done += packet.size;
		more = packet.type != last;
	}
	pt_pkt_free_decoder(decoder);
	return done;
}

struct tw_packet_summary tw_summarize_packets(const uint8_t *bytes, size_t len)
{
	struct tw_packet_summary summary = { 0 };
	for (size_t at = 0; at < len && (at += tw_find_psb(bytes + at, len - at)) < len;) {
		size_t done = summarize(bytes + at, len - at, ppt_invalid, &summary);
		at += TW_MAX(done, TW_PSB_BYTES);
	}
	return summary;
}

struct tw_packet_summary tw_summarize_psb(const uint8_t *bytes, size_t len)
{
	struct tw_packet_summary summary = { 0 };
	summarize(bytes, len, ppt_psbend, &summary);
	return summary;
}

static size_t without_padding(const uint8_t *bytes, size_t len)
{
	while (len && !bytes[len - 1])
		len--;
	return len;
}

struct tw_overlap tw_find_overlap(struct tw_cursor earlier, struct tw_cursor later)
{
	const uint8_t *earlier_end = earlier.data + earlier.len, *end = later.data + later.len;
	size_t used = without_padding(earlier.data, earlier.len);
	// A PSB alone would match anywhere, so take the last one that has packets after it.
	const uint8_t *tail = tw_last_psb(earlier.data, used - TW_MIN(used, 2));
	const uint8_t *first = later.data + tw_find_psb(later.data, later.len);
	if (!tail || first == end)
		return (struct tw_overlap){ 0 };
	// Most snapshots do not overlap, and their TSCs show that without touching every page.
	uint64_t tail_tsc = tw_summarize_psb(tail, earlier_end - tail).first_tsc;
	if (tail_tsc && tw_summarize_psb(first, end - first).first_tsc > tail_tsc)
		return (struct tw_overlap){ 0 };
	size_t repeated = earlier.data + used - tail;
	const uint8_t *match = memmem(first, end - first, tail, repeated);
	if (!match)
		return (struct tw_overlap){ 0 };
	// Zeros at the end may be the rest of the last packet. Those that are not are PADs.
	while (tail + repeated < earlier_end && match + repeated < end && !match[repeated])
		repeated++;
	return (struct tw_overlap){
		.skipped = match - later.data,
		.repeated = repeated,
		.nothing_new = !without_padding(match + repeated, end - match - repeated),
	};
}

size_t tw_find_timed_psb(const uint8_t *bytes, size_t len, uint64_t nearby_tsc, uint64_t *tsc)
{
	for (size_t at = 0; (at += tw_find_psb(bytes + at, len - at)) < len; at += TW_PSB_BYTES) {
		struct tw_packet_summary header = tw_summarize_psb(bytes + at, len - at);
		if (header.tsc)
			*tsc = nearby_tsc - ((int64_t)((nearby_tsc - header.last_tsc) << 8) >> 8);
		if (header.psbend)
			return at;
	}
	return len;
}
