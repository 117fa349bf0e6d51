/* file.h: opening files that may be anything, and writing files that are whole or absent. */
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

// A file that only its owner can read, and that gets its name when it is committed. Until then it
// has none, so not even SIGKILL leaves part of it behind. "-", a device or a FIFO is written as is.
struct tw_output {
	FILE *stream;
	char *path;      // null when written as is
	char *temporary; // only on file systems that have no unnamed files
};

bool tw_output_open(const char *path, struct tw_output *out, struct tw_error *err);
bool tw_output_commit(struct tw_output *output, struct tw_error *err);
// Drops an output that was not committed. Also serves as a tw_cleanup function.
void tw_output_discard(struct tw_output *output);
