/* lock.c: a request is slow through no fault of its own, as another thread holds its lock.
 *
 *     cc -O2 -g -pthread -o lock lock.c
 *     tickwise run --trigger handle_request --slowest 1 -- ./lock
 *     tickwise explain handle_request
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned settings_version;
static atomic_bool reloaded;

__attribute__((noinline)) void reload_settings(void)
{
	usleep(200000); // stands for a slow disk
	settings_version++;
}

static void *maintain(void *unused)
{
	usleep(50000);
	pthread_mutex_lock(&lock);
	reload_settings();
	pthread_mutex_unlock(&lock);
	reloaded = 1;
	return unused;
}

__attribute__((noinline)) unsigned handle_request(void)
{
	pthread_mutex_lock(&lock);
	unsigned version = settings_version;
	pthread_mutex_unlock(&lock);
	return version;
}

int main(void)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, maintain, NULL))
		return 1;
	unsigned requests = 0;
	for (; requests < 100 || !reloaded; requests++) {
		handle_request();
		usleep(200);
	}
	pthread_join(thread, NULL);
	printf("served %u requests\n", requests);
	return 0;
}
