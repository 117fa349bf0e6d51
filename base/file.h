/* file.h: opens untrusted paths safely, and writes files atomically. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

// Opens a regular file to read. A FIFO, device or folder is refused without being opened.
bool tw_file_open(const char *path, int *fd, uint64_t *size, struct tw_error *err);

struct tw_mapped {
	const uint8_t *data; // null for an empty file
	size_t len;
};

bool tw_file_map(const char *path, uint64_t max_size, struct tw_mapped *out, struct tw_error *err);
void tw_file_unmap(struct tw_mapped *mapped);

bool tw_write_all(int fd, const void *bytes, size_t len); // sets errno

// $TMPDIR, or else /tmp.
const char *tw_temporary_folder(void);
// A new file in the folder that has no name there; or -1, with errno set.
int tw_file_create_unlinked(const char *folder);

// An output file of mode 0600 that appears at its path only when committed. Until then it is an
// O_TMPFILE, so not even SIGKILL leaves a partial file. "-", a device or a FIFO is written
// directly.
struct tw_output {
	FILE *stream;
	char *path;      // null when written directly
	char *temporary; // a temporary name, where O_TMPFILE cannot do without one
};

bool tw_output_open(const char *path, struct tw_output *out, struct tw_error *err);
bool tw_output_commit(struct tw_output *output, struct tw_error *err);
// Drops an output that was not committed. Also serves as a tw_cleanup function.
void tw_output_discard(struct tw_output *output);
