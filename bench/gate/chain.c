// Usage: chain ROUNDS CALLS. Calls a function whose time is proportional to ROUNDS, as each round
// waits for the one before. Prints the CPU time of a call, in nanoseconds.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

__attribute__((noinline)) uint64_t work(uint64_t state, int rounds)
{
	for (int i = 0; i < rounds; i++) {
		state = state * 6364136223846793005 + 1;
		__asm__("" : "+r"(state));
	}
	return state;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	int rounds = atoi(argv[1]), calls = atoi(argv[2]);
	uint64_t state = 1;
	for (int i = 0; i < calls; i++)
		state = work(state, rounds);
	printf("%f\n", 1e9 * (double)clock() / CLOCKS_PER_SEC / calls);
	return !state;
}
