/* spool.h: an unlinked temporary file for trace that has to wait before it is written or dropped.
 *
 * It is divided into blocks, which are reused, so it is only as large as its contents ever were. */
#pragma once

#include "base/buffer.h"
#include "base/vec.h"

// A zeroed one is closed.
struct tw_spool {
	bool is_open;
	int fd;
	uint32_t blocks;
	TW_VEC(uint32_t) unused;
	uint64_t bytes; // in use
};

// Bytes in a spool. A zeroed one is empty.
struct tw_spooled {
	struct tw_spool *spool;
	TW_VEC(uint32_t) blocks;
	size_t len;
};

// These three set errno. The spool goes beside the recording if it can, and else in $TMPDIR.
bool tw_spool_open(struct tw_spool *spool, const char *recording_path);
bool tw_spool_write(struct tw_spool *spool, const struct tw_buffer *bytes, struct tw_spooled *out);
bool tw_spool_read(const struct tw_spooled *spooled, struct tw_buffer *out);

void tw_spooled_free(struct tw_spooled *spooled);
// Call it after all that was spooled is freed.
void tw_spool_close(struct tw_spool *spool);
