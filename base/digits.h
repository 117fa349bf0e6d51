/* digits.h: the writers behind units.h's tw_show_count and tw_show_time, for very long tables.
 *
 * Each writes no NUL and returns its end. It needs the room of a tw_shown. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

char *tw_put_count(char *out, uint64_t count);
char *tw_put_shown_time(char *out, int64_t time, bool of_instructions);

// The characters of a value below 1,000, with the first in the lowest byte.
static inline uint32_t tw_three_digits(uint32_t value)
{
	uint32_t hundreds = value / 100, tens = value / 10;
	return 0x303030 + hundreds + ((tens - 10 * hundreds) << 8) + ((value - 10 * tens) << 16);
}

// Writes four bytes, of which the first three count.
static inline char *tw_put_three_digits(char *out, uint32_t value)
{
	uint32_t digits = tw_three_digits(value);
	memcpy(out, &digits, sizeof(digits));
	return out + 3;
}
