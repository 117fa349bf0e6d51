/* units.h: durations, sizes and counts, as people type and read them. */
#pragma once

#include "base/error.h"

#include <stdint.h>

enum tw_unit { TW_UNIT_NS, TW_UNIT_INSTRUCTIONS };

// Thousandths of a tw_unit: picoseconds under a real clock, so sums and decimals are exact.
typedef int64_t tw_time;
#define TW_TIME_SCALE 1000
#define TW_TIME_MAX INT64_MAX

// Saturates at TW_TIME_MAX, which sums over many threads or damaged trace can reach.
static inline tw_time tw_time_sum(tw_time a, tw_time b)
{
	tw_time sum;
	return __builtin_add_overflow(a, b, &sum) ? TW_TIME_MAX : sum;
}

static inline void tw_time_add(tw_time *sum, tw_time more)
{
	*sum = tw_time_sum(*sum, more);
}

// Rounds to the nearest tw_time, saturating.
tw_time tw_time_round(double time);

struct tw_duration {
	tw_time value;
	enum tw_unit unit;
};

// These fail with TW_USAGE.
bool tw_parse_duration(const char *text, struct tw_duration *out, struct tw_error *err);
bool tw_parse_size(const char *text, uint64_t *out, struct tw_error *err);
bool tw_parse_count(const char *text, uint64_t *out, struct tw_error *err);
bool tw_parse_percent(const char *text, double *fraction, struct tw_error *err);
// Gives the value of a typed duration, or fails if it is not in the unit that the clock has.
bool tw_duration_in(struct tw_duration duration, enum tw_unit unit, tw_time *out,
		    struct tw_error *err);

const char *tw_unit_name(enum tw_unit unit); // "ns" or "instructions"

// Formatted text, returned by value to be used in place: printf("%s", tw_show_size(n).text).
struct tw_shown {
	char text[40];
};

struct tw_shown tw_show_time(tw_time time, enum tw_unit unit); // "1.23 µs", "4,096 insn"
struct tw_shown tw_show_size(uint64_t bytes);                  // "4 MiB"
struct tw_shown tw_show_count(uint64_t count);                 // "21,891"

// Writes an exact decimal for programs ("12.5"), without a NUL, and returns its end.
#define TW_DECIMAL_MAX 24
char *tw_put_decimal(char *out, uint64_t value);
char *tw_put_time(char *out, tw_time time);
