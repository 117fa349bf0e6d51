/* encode.h: turns the records of a branch log into TNT and TIP packets. */
#pragma once

#include "collector/translator/cache.h"

// What the encoder may write beyond its limit.
#define TW_ENCODE_SLACK 24

struct tw_log_totals {
	uint64_t instructions;
	uint64_t least_bytes; // their packets take this much or more
};

struct tw_log_totals tw_log_add_up(const tw_log_record *records, size_t count);

struct tw_log_encoded {
	size_t records, bytes;
	uint64_t instructions;
};

// Encodes records until the packets reach `limit` bytes. They depend on no packet before them, and
// leave no TNT bits over.
struct tw_log_encoded tw_log_encode(const tw_log_record *records, size_t count,
				    const struct tw_translation_cache *cache, uint8_t *packets,
				    size_t limit);
