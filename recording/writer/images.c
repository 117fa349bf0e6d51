/* images.c: keeps the images that a recording needs in the build-id cache. */
#include "base/cleanup.h"
#include "recording/cache/cache.h"
#include "recording/cache/identity.h"
#include "recording/writer/state.h"
#include "recording/writer/writer.h"

static void cache_image(struct tw_writer *writer, const struct tw_image *image,
			struct tw_build_id *id)
{
	struct tw_error why;
	if (tw_cache_add(image, id, &why) || writer->cache_noted)
		return;
	writer->cache_noted = true;
	tw_note(writer->notes,
		"images are not kept (%s), so this recording decodes only until its programs change",
		why.cause);
}

bool tw_writer_keep_file(struct tw_writer *writer, const char *name, const char *path,
			 struct tw_build_id *id, struct tw_error *err)
{
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	if (!tw_code_open(name, path, NULL, &image, err))
		return false;
	cache_image(writer, image, id);
	return true;
}

bool tw_writer_keep_bytes(struct tw_writer *writer, const char *name, const void *bytes, size_t len,
			  struct tw_build_id *id, struct tw_error *err)
{
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	if (!tw_image_open_bytes(name, bytes, len, &image, err))
		return false;
	cache_image(writer, image, id);
	return true;
}
