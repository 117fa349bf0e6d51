#include "collector/session/spool.h"

#include "base/cleanup.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#define BLOCK_BYTES ((size_t)16 << 10)

bool tw_spool_open(struct tw_spool *spool, const char *recording_path)
{
	tw_cleanup(tw_free) char *path = strdup(recording_path);
	struct stat status;
	bool is_file = path && !stat(path, &status) && S_ISREG(status.st_mode);
	spool->fd = is_file ? tw_file_create_unlinked(dirname(path)) : -1;
	if (spool->fd < 0)
		spool->fd = tw_file_create_unlinked(tw_temporary_folder());
	spool->is_open = spool->fd >= 0;
	return spool->is_open;
}

static size_t bytes_in_block(const struct tw_spooled *spooled, size_t index)
{
	return TW_MIN(spooled->len - index * BLOCK_BYTES, BLOCK_BYTES);
}

bool tw_spool_write(struct tw_spool *spool, const struct tw_buffer *bytes, struct tw_spooled *out)
{
	size_t count = (bytes->len + BLOCK_BYTES - 1) / BLOCK_BYTES;
	// With room for every block in `unused`, freeing cannot fail.
	if (!tw_vec_reserve(&spool->unused, spool->blocks + count) ||
	    !tw_vec_reserve(&out->blocks, count))
		return false;
	out->spool = spool;
	out->len = bytes->len;
	spool->bytes += bytes->len;
	for (size_t i = 0; i < count; i++) {
		uint32_t block = spool->unused.len ? spool->unused.items[--spool->unused.len]
						   : spool->blocks++;
		out->blocks.items[out->blocks.len++] = block;
		if (lseek(spool->fd, (off_t)(block * BLOCK_BYTES), SEEK_SET) < 0 ||
		    !tw_write_all(spool->fd, bytes->data + i * BLOCK_BYTES,
				  bytes_in_block(out, i))) {
			tw_spooled_free(out);
			return false;
		}
	}
	return true;
}

bool tw_spool_read(const struct tw_spooled *spooled, struct tw_buffer *out)
{
	uint8_t *room = tw_buffer_room(out, spooled->len);
	if (!room)
		return false;
	errno = EIO; // for a short read
	for (size_t i = 0; i < spooled->blocks.len; i++) {
		size_t len = bytes_in_block(spooled, i);
		if (pread(spooled->spool->fd, room + i * BLOCK_BYTES, len,
			  (off_t)(spooled->blocks.items[i] * BLOCK_BYTES)) != (ssize_t)len)
			return false;
	}
	out->len += spooled->len;
	return true;
}

void tw_spooled_free(struct tw_spooled *spooled)
{
	struct tw_spool *spool = spooled->spool;
	if (spool) {
		// In reverse, so that they are reused in their order.
		while (spooled->blocks.len)
			spool->unused.items[spool->unused.len++] =
				spooled->blocks.items[--spooled->blocks.len];
		spool->bytes -= spooled->len;
	}
	tw_vec_free(&spooled->blocks);
	*spooled = (struct tw_spooled){ 0 };
}

void tw_spool_close(struct tw_spool *spool)
{
	if (spool->is_open)
		close(spool->fd);
	tw_vec_free(&spool->unused);
	*spool = (struct tw_spool){ 0 };
}
