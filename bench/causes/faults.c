// Prints the CPU time of a minor page fault, in nanoseconds.
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

enum { PAGE = 4096, PAGES = 256, ROUNDS = 200 };

static double cpu_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(void)
{
	size_t bytes = (size_t)PAGES * PAGE;
	char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	double sum = 0;
	for (int round = 0; round < ROUNDS; round++) {
		double start = cpu_ns();
		for (size_t at = 0; at < bytes; at += PAGE)
			((volatile char *)pages)[at] = 1;
		sum += cpu_ns() - start;
		madvise(pages, bytes, MADV_DONTNEED);
	}
	printf("%f\n", sum / ROUNDS / PAGES);
	return 0;
}
