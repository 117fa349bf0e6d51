/* build_id.c: the layout of build-id caches, and the walk over --images. */
#include "image/elf/build_id.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/vec.h"
#include "image/elf/elf_file.h"

#include <fts.h>
#include <limits.h>
#include <string.h>

// A folder such as / would otherwise be read whole, once for each missing file.
enum { MAX_ENTRIES_WALKED = 200000 };

struct tw_build_id_text tw_build_id_show(struct tw_build_id id)
{
	struct tw_build_id_text shown = { "" };
	for (size_t i = 0; i < id.len && i < sizeof(id.bytes); i++)
		snprintf(shown.text + 2 * i, 3, "%02x", id.bytes[i]);
	return shown;
}

bool tw_build_id_equal(struct tw_build_id a, struct tw_build_id b)
{
	for (size_t i = 0; i < sizeof(a.bytes); i++)
		if ((i < a.len ? a.bytes[i] : 0) != (i < b.len ? b.bytes[i] : 0))
			return false;
	return a.len > 0 && b.len > 0;
}

char *tw_cache_root(void)
{
	const char *root = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");
	if (root && *root)
		return strdup(root);
	return home && *home ? tw_asprintf("%s/.debug", home) : NULL;
}

char *tw_cache_path(const char *root, struct tw_build_id id, const char *leaf)
{
	tw_cleanup(tw_free) char *own = root ? NULL : tw_cache_root();
	if ((!root && !own) || id.len == 0)
		return NULL;
	struct tw_build_id_text hex = tw_build_id_show(id);
	return tw_asprintf("%s/.build-id/%.2s/%s%s%s", root ? root : own, hex.text, hex.text + 2,
			   leaf ? "/" : "", leaf ? leaf : "");
}

struct build_id_search {
	struct tw_build_id id;
	bool (*take)(void *context, const char *path);
	void *context;
};

static bool try_file(const struct build_id_search *wanted, const char *path)
{
	tw_cleanup(tw_elf_close) struct tw_elf elf = { 0 };
	struct tw_error ignored;
	return path && tw_elf_open(path, &elf, &ignored) &&
	       tw_build_id_equal(tw_elf_build_id(&elf), wanted->id) &&
	       wanted->take(wanted->context, path);
}

// A folder that is laid out by build-id, as perf or as GDB does it, needs no walk.
static bool try_cache_layout(const struct build_id_search *wanted, const char *folder)
{
	static const char *const endings[] = { "/elf", "/vdso", "/debug", ".debug", "" };
	tw_cleanup(tw_free) char *entry = tw_cache_path(folder, wanted->id, NULL);
	for (size_t i = 0; entry && i < TW_COUNT(endings); i++) {
		char path[PATH_MAX];
		if (snprintf(path, sizeof(path), "%s%s", entry, endings[i]) < (int)sizeof(path) &&
		    try_file(wanted, path))
			return true;
	}
	return false;
}

static bool try_tree(const struct build_id_search *wanted, const char *root)
{
	char *roots[] = { (char *)root, NULL };
	FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	if (!walk)
		return false;
	bool taken = false;
	for (size_t seen = 0; !taken && seen < MAX_ENTRIES_WALKED; seen++) {
		const FTSENT *entry = fts_read(walk);
		if (!entry)
			break;
		if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP)
			taken = try_file(wanted, entry->fts_path);
	}
	fts_close(walk);
	return taken;
}

bool tw_search_by_id(const struct tw_search *search, struct tw_build_id id,
		     bool (*take)(void *context, const char *path), void *context)
{
	const struct build_id_search wanted = { id, take, context };
	size_t count = search && id.len ? search->count : 0;
	for (size_t i = 0; i < count; i++)
		if (try_cache_layout(&wanted, search->paths[i]))
			return true;
	for (size_t i = 0; i < count; i++)
		if (try_tree(&wanted, search->paths[i]))
			return true;
	return false;
}
