/* debuginfod.c: loads libdebuginfod on demand. It brings in libcurl and some 30 other libraries,
 * which would otherwise slow the start of every command. */
#include "image/elf/debuginfod.h"

#include "base/cleanup.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>

struct tw_debuginfod {
	debuginfod_client *client;
	__typeof__(debuginfod_find_debuginfo) *find[2]; // by enum tw_debuginfod_file
	__typeof__(debuginfod_end) *end;
	FILE *notes;
	bool unreachable;
	pthread_mutex_t lock;
};

#define LOOK_UP(library, function) ((__typeof__(function) *)dlsym(library, #function))

bool tw_debuginfod_open(FILE *notes, struct tw_debuginfod **out, struct tw_error *err)
{
	const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
	if (!urls || !urls[strspn(urls, " ")])
		return tw_fail(err, TW_USAGE,
			       "set it to the URLs of your servers, separated by spaces",
			       "--debuginfod needs DEBUGINFOD_URLS, which is empty");
	void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
	if (!library)
		return tw_fail(err, TW_UNAVAILABLE,
			       "install libdebuginfod1 (Fedora: elfutils-debuginfod-client)",
			       "--debuginfod cannot load its library: %s", dlerror());
	tw_cleanup(tw_debuginfod_close) struct tw_debuginfod *self = malloc(sizeof(*self));
	if (!self)
		return tw_fail_memory(err);
	*self = (struct tw_debuginfod){
		.client = LOOK_UP(library, debuginfod_begin)(),
		.find = { [TW_FETCH_IMAGE] = LOOK_UP(library, debuginfod_find_executable),
			  [TW_FETCH_DEBUG_FILE] = LOOK_UP(library, debuginfod_find_debuginfo) },
		.end = LOOK_UP(library, debuginfod_end),
		.notes = notes,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (!self->client)
		return tw_fail_memory(err);
	*out = tw_take(self);
	return true;
}

void tw_debuginfod_close(struct tw_debuginfod **client)
{
	struct tw_debuginfod *self = tw_take(*client);
	if (self && self->client)
		self->end(self->client);
	free(self);
}

char *tw_debuginfod_fetch(struct tw_debuginfod *client, enum tw_debuginfod_file which,
			  struct tw_build_id id, const char *name)
{
	if (!client || !id.len)
		return NULL;
	pthread_mutex_lock(&client->lock);
	char *path = NULL;
	int status = client->unreachable
			     ? -ENOENT
			     : client->find[which](client->client, id.bytes, id.len, &path);
	if (status >= 0) {
		close(status);
	} else if (status != -ENOENT) {
		// Each further file would wait for the same timeout.
		client->unreachable =
			status == -ETIME || status == -ECONNREFUSED || status == -EHOSTUNREACH;
		tw_note(client->notes, "debuginfod failed on %s%s: %s%s",
			which == TW_FETCH_IMAGE ? "" : "the debug file of ", name,
			strerror(-status),
			client->unreachable ? "; check DEBUGINFOD_URLS. Nothing more is fetched"
					    : "");
	}
	pthread_mutex_unlock(&client->lock);
	return status >= 0 ? path : NULL;
}
