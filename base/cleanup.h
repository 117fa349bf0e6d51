/* cleanup.h: resources that are released when their variable leaves its scope. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define tw_cleanup(fn) __attribute__((cleanup(fn)))

// Moves ownership: gives the pointer and sets it to null, so that its cleanup does nothing.
#define tw_take(pointer) \
	({ \
		__auto_type taken_ = (pointer); \
		(pointer) = NULL; \
		taken_; \
	})

static inline void tw_free(void *pointer)
{
	free(*(void **)pointer);
}

static inline void tw_close_fd(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

// For input only: closing an output can fail, and needs a check.
static inline void tw_close_file(FILE **file)
{
	if (*file)
		fclose(*file);
}
