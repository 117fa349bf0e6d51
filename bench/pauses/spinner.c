/* Spins beside argv[1] sleeping threads. At each SIGUSR1 it prints the longest that it has been
 * stopped since the last, in milliseconds. Being preempted is not being stopped. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t asked;

static void ask(int number)
{
	asked = number;
}

static void *sleep_for_ever(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static double now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static long stops_so_far(void)
{
	struct rusage usage;
	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; left--)
		pthread_create(&thread, NULL, sleep_for_ever, NULL);
	signal(SIGUSR1, ask);
	setlinebuf(stdout);
	puts("0");
	long stops = stops_so_far();
	// A stop that one turn counts may have begun in the turn before.
	for (double longest = 0, earlier = now_ms(), last = earlier;;) {
		long counted = stops_so_far();
		double now = now_ms();
		if (counted != stops && now - earlier > longest)
			longest = now - earlier;
		stops = counted;
		earlier = last;
		last = now;
		if (asked) {
			asked = 0;
			printf("%f\n", longest);
			longest = 0;
		}
	}
}
