/* markers.c: a program that tells tickwise what to record, through tickwise.h. It is C, and C++
 * too.
 *
 *     tickwise run --max-snapshots 10 -- ./markers
 *     tickwise snapshots
 *     tickwise latency checksum
 */
#include <stdio.h>
#include <tickwise.h>

static unsigned char block[1 << 22];

__attribute__((noinline)) static unsigned process(size_t len)
{
	{
		// A zone lasts to the end of its block, and shows as a call.
		TICKWISE_ZONE(fill);
		for (size_t i = 0; i < len; i++)
			block[i] = (unsigned char)(i * len);
	}
	TICKWISE_ZONE_BEGIN(checksum);
	unsigned sum = 0;
	for (size_t i = 0; i < len; i++)
		sum = sum * 31 + block[i];
	TICKWISE_ZONE_END(checksum);
	return sum;
}

int main(void)
{
	unsigned sum = 0;
	for (unsigned job = 1; job <= 100; job++) {
		uint64_t began = tickwise_begin();
		sum += process(job == 42 ? sizeof(block) : 100);
		// A snapshot if this job took more than a millisecond, which says what job it was.
		tickwise_end(began, 1000000, job);
	}
	// A snapshot in any case, with two numbers of our choice.
	tickwise_snapshot(100, sum);
	printf("%u\n", sum);
	return 0;
}
