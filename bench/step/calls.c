/* calls.c: little but calls and returns, the worst case for a translator. */
#include <stdio.h>
#include <stdlib.h>

// The volatile keeps the compiler from turning the second call into a loop.
__attribute__((noinline)) static long fib(long n) // NOLINT(misc-no-recursion)
{
	if (n < 2)
		return n;
	volatile long sum = fib(n - 1) + fib(n - 2);
	return sum;
}

int main(int argc, char **argv)
{
	return argc < 2 || printf("%ld\n", fib(strtol(argv[1], NULL, 10))) < 0;
}
