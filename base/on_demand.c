#include "base/on_demand.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static bool find_functions(const struct tw_on_demand *library)
{
	void *handle = dlopen(library->soname, RTLD_NOW);
	for (size_t i = 0; handle && library->names[i]; i++) {
		void *function = dlsym(handle, library->names[i]);
		if (!function)
			return false;
		memcpy((void **)library->pointers + i, &function, sizeof(function));
	}
	return handle;
}

bool tw_on_demand_load(struct tw_on_demand *library, struct tw_error *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	pthread_mutex_lock(&lock);
	bool loaded = library->loaded = library->loaded || find_functions(library);
	pthread_mutex_unlock(&lock);
	return loaded || tw_fail(err, TW_UNAVAILABLE, library->remedy, "cannot load a library: %s",
				 dlerror());
}
