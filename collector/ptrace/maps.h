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

// False if the process has ended.
bool tw_maps_read(int32_t tid, struct tw_maps *out);
void tw_maps_free(struct tw_maps *maps);
// The index of the first area that ends after the address.
size_t tw_maps_from(const struct tw_maps *maps, uint64_t address);
