#include "cli/notes.h"

#include "base/map.h"

#include <stdlib.h>

// The stream is line-buffered, so this gets one line at a time.
static ssize_t write_if_new(void *seen, const char *line, size_t len)
{
	uint64_t *times = tw_map_insert(seen, tw_hash_bytes(line, len));
	if (!times || !(*times)++)
		fwrite(line, 1, len, stderr);
	return (ssize_t)len;
}

static int forget(void *seen)
{
	tw_map_free(seen);
	free(seen);
	return 0;
}

FILE *tw_open_notes_once(void)
{
	struct tw_map *seen = calloc(1, sizeof(*seen));
	cookie_io_functions_t functions = { .write = write_if_new, .close = forget };
	FILE *stream = seen ? fopencookie(seen, "w", functions) : NULL;
	if (stream)
		setlinebuf(stream);
	else
		free(seen);
	return stream;
}
