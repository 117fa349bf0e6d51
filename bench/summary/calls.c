/* calls.c: makes very many short calls. Arguments: the calls in a batch, and the batches.
 *
 * It prints the CPU time of each batch in seconds. */
#include "../../fixtures/timeline/case.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

KEPT long leaf(long value)
{
	return value * 3 + 1;
}

// Four calls in all.
KEPT long branch(long value)
{
	return leaf(leaf(leaf(value))) + 1;
}

static inline __attribute__((always_inline)) double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	long calls = argc > 1 ? atol(argv[1]) : 0, value = 0;
	for (long batches = argc > 2 ? atol(argv[2]) : 0; batches > 0; batches--) {
		double start = now();
		for (long i = 0; i < calls / 4; i++)
			value = branch(value) & 0xffff;
		printf("%f\n", now() - start);
	}
	return 0;
}
