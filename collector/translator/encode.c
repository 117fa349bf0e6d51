/* encode.c: writes the packets without libipt, which is too slow for every branch of a program.
 * The Intel SDM, volume 3, "Trace Packets and Data Types", has their formats. */
#include "collector/translator/encode.h"

#include <string.h>

enum { TNT_BITS = 6, SHORTEST_TIP = 3, TIP_OPCODE = 0x0d, IP_BYTES_SHIFT = 5 };
enum { NO_BITS = 1, MANY_BITS = 48 };

typedef uint32_t record_vector __attribute__((vector_size(16)));

enum { LANES = sizeof(record_vector) / sizeof(tw_log_record) };

// The sums of a lane cannot overflow, as a log has far fewer than 2^27 records.
struct tw_log_totals tw_log_add_up(const tw_log_record *records, size_t count)
{
	record_vector instructions = { 0 }, bits = { 0 }, tips = { 0 };
	for (size_t i = 0; i < count; i += LANES) {
		record_vector some = { 0 };
		if (count - i >= LANES)
			memcpy(&some, records + i, sizeof(some));
		else
			for (size_t lane = 0; lane < count - i; lane++)
				some[lane] = records[i + lane];
		instructions += some & (uint32_t)TW_RECORD_MAX_INSTRUCTIONS;
		bits += (some >> (int)TW_RECORD_UNTAKEN_SHIFT & (uint32_t)TW_RECORD_UNTAKEN_MASK) +
			(some >> (int)TW_RECORD_TAKEN_SHIFT & 1);
		tips += some >> (int)TW_RECORD_INDIRECT_SHIFT & 1;
	}
	struct tw_log_totals totals = { 0 };
	for (size_t lane = 0; lane < LANES; lane++) {
		totals.instructions += instructions[lane];
		totals.least_bytes += bits[lane] / TNT_BITS + (uint64_t)tips[lane] * SHORTEST_TIP;
	}
	return totals;
}

// `bits` are the outcomes of conditional branches, the oldest first, below a leading 1. A short TNT
// packet is the same with a 0 after it. This writes all but the last 6 or fewer.
static inline uint8_t *put_full_tnts(uint8_t *out, uint64_t *bits)
{
	unsigned count = 63 - __builtin_clzll(*bits);
	while (count > TNT_BITS) {
		count -= TNT_BITS;
		*out++ = (*bits >> count | 1 << TNT_BITS) << 1;
	}
	*bits = (*bits & ((1u << count) - 1)) | 1u << count;
	return out;
}

static inline uint8_t *put_all_tnts(uint8_t *out, uint64_t *bits)
{
	if (*bits >> (TNT_BITS + 1))
		out = put_full_tnts(out, bits);
	*out = *bits << 1;
	out += *bits != NO_BITS;
	*bits = NO_BITS;
	return out;
}

static uint8_t *put_tip(uint8_t *out, uint64_t ip, uint64_t last_ip)
{
	uint64_t changed = ip ^ last_ip;
	// 1 and 2 update the low 16 or 32 bits, 3 gives 48 to be sign-extended, and 6 gives all.
	unsigned form = 1 + (changed > UINT16_MAX) + (changed > UINT32_MAX);
	unsigned len = 2 * form;
	if (ip >> 47) {
		form = 6;
		len = sizeof(ip);
	}
	*out = form << IP_BYTES_SHIFT | TIP_OPCODE;
	memcpy(out + 1, &ip, sizeof(ip));
	return out + 1 + len;
}

struct tw_log_encoded tw_log_encode(const tw_log_record *records, size_t count,
				    const struct tw_translation_cache *cache, uint8_t *packets,
				    size_t limit)
{
	// A copy, which no store of a byte can alias.
	const struct tw_translation_cache labels = *cache;
	uint8_t *out = packets;
	uint64_t last_ip = UINT64_MAX, instructions = 0, bits = NO_BITS;
	size_t done = 0;
	while (done < count && out < packets + limit) {
		tw_log_record record = records[done++];
		unsigned taken = record >> TW_RECORD_TAKEN_SHIFT & 1;
		unsigned untaken = record >> TW_RECORD_UNTAKEN_SHIFT & TW_RECORD_UNTAKEN_MASK;
		instructions += record & TW_RECORD_MAX_INSTRUCTIONS;
		bits = bits << (untaken + taken) | taken;
		if (record >> TW_RECORD_INDIRECT_SHIFT & 1) {
			uint64_t ip = tw_cache_target(&labels, record);
			out = put_tip(put_all_tnts(out, &bits), ip, last_ip);
			last_ip = ip;
		} else if (bits >> MANY_BITS) {
			out = put_full_tnts(out, &bits);
		}
	}
	out = put_all_tnts(out, &bits);
	return (struct tw_log_encoded){ done, out - packets, instructions };
}
