/* loops.c: tight loops with few calls: a sieve, a checksum, a sort and a product of matrices. */
#include <stdint.h>

enum { BYTES = 2048, KEYS = 200, SIDE = 20 };

static uint8_t bytes[4 * BYTES];
static uint32_t keys[KEYS];
static double left[SIDE][SIDE], right[SIDE][SIDE], product[SIDE][SIDE];

__attribute__((noinline)) static void sieve(void)
{
	for (unsigned prime = 2; prime < sizeof(bytes); prime++)
		for (unsigned i = 2 * prime; !bytes[prime] && i < sizeof(bytes); i += prime)
			bytes[i] = 1;
}

__attribute__((noinline)) static uint32_t checksum(void)
{
	uint32_t crc = ~0u;
	for (unsigned i = 0; i < BYTES; i++) {
		crc ^= bytes[i];
		for (unsigned bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (0xedb88320 & -(crc & 1));
	}
	return crc;
}

__attribute__((noinline)) static void sort(uint32_t seed)
{
	for (unsigned sorted = 0; sorted < KEYS; sorted++) {
		unsigned at = sorted;
		seed = seed * 1664525 + 1013904223;
		for (; at && keys[at - 1] > seed; at--)
			keys[at] = keys[at - 1];
		keys[at] = seed;
	}
}

__attribute__((noinline)) static void multiply(void)
{
	for (unsigned row = 0; row < SIDE; row++)
		for (unsigned column = 0; column < SIDE; column++)
			for (unsigned i = 0; i < SIDE; i++)
				product[row][column] += left[row][i] * right[i][column];
}

__attribute__((noinline)) int work(void)
{
	sieve();
	sort(checksum());
	left[0][0] = right[0][0] = keys[0];
	multiply();
	return product[0][0] < 0;
}

int main(void)
{
	return work();
}
