#include "image/elf/debuginfod.h"

#include "base/cleanup.h"
#include "base/on_demand.h"
#include "base/wording.h"

#include <elfutils/debuginfod.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>

#define FUNCTIONS(X) \
	X(debuginfod_begin) \
	X(debuginfod_end) \
	X(debuginfod_find_debuginfo) \
	X(debuginfod_find_executable)
TW_ON_DEMAND(libdebuginfod, "libdebuginfod.so.1",
	     "libdebuginfod1 (Fedora: elfutils-debuginfod-client)", FUNCTIONS)

struct tw_debuginfod {
	debuginfod_client *client;
	FILE *notes;
	bool unreachable;
	pthread_mutex_t lock;
};

bool tw_debuginfod_open(FILE *notes, struct tw_debuginfod **out, struct tw_error *err)
{
	const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
	if (!urls || !urls[strspn(urls, " ")])
		return tw_fail(err, TW_USAGE,
			       "set it to the URLs of your servers, separated by spaces",
			       "%s needs DEBUGINFOD_URLS, which is empty",
			       TW_CLI_OR_LIBRARY("--debuginfod", "`debuginfod`"));
	if (!load_libdebuginfod(err))
		return false;
	tw_cleanup(tw_debuginfod_close) struct tw_debuginfod *self = malloc(sizeof(*self));
	if (!self)
		return tw_fail_memory(err);
	*self = (struct tw_debuginfod){
		.client = libdebuginfod.debuginfod_begin(),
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
		libdebuginfod.debuginfod_end(self->client);
	free(self);
}

char *tw_debuginfod_fetch(struct tw_debuginfod *client, enum tw_debuginfod_file which,
			  struct tw_build_id id, const char *name)
{
	if (!client || !id.len)
		return NULL;
	__auto_type find = which == TW_FETCH_IMAGE ? libdebuginfod.debuginfod_find_executable
						   : libdebuginfod.debuginfod_find_debuginfo;
	pthread_mutex_lock(&client->lock);
	char *path = NULL;
	int status = client->unreachable ? -ENOENT : find(client->client, id.bytes, id.len, &path);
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
