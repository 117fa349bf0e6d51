/* maps.h: reads /proc/PID/maps. */
#pragma once

#include "base/buffer.h"
#include "base/vec.h"

struct tw_area {
	uint64_t start, end, offset;
	uint64_t device, inode;
	const char *name; // "" for none
	bool readable, executable, writable, shared;
	bool deleted; // the file was unlinked or replaced
};

struct tw_maps {
	TW_VEC(struct tw_area) areas; // by address
	struct tw_buffer text;
};

// An executable mapping as an MMAP2 record reports it. It owns its area's name.
struct tw_mmap_report {
	uint64_t time;
	int32_t pid, tid;
	struct tw_area area;
};

typedef TW_VEC(struct tw_mmap_report) tw_mmap_reports;

// The kernel puts a mark after the name of a deleted file. Returns whether there was one.
bool tw_strip_deleted_mark(char *name);
// False if the process has ended.
bool tw_maps_read(int32_t tid, struct tw_maps *out);
void tw_maps_free(struct tw_maps *maps);
// The index of the first area that ends after the address.
size_t tw_maps_from(const struct tw_maps *maps, uint64_t address);
