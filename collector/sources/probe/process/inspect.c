#include "collector/sources/probe/process/inspect.h"

#include "base/cleanup.h"
#include "collector/ptrace/maps.h"
#include "collector/ptrace/procfs.h"

#include <inttypes.h>
#include <linux/seccomp.h>
#include <string.h>

#define LOWEST_ADDRESS 0x10000ULL
#define REACH (0x7fffULL << 16)
#define GROWTH_MARGIN (1ULL << 30)

// Prefers a gap below the image. Above it the heap grows up and the stack down, so leave a margin.
bool tw_find_free_range(int32_t tid, uint64_t low, uint64_t high, uint64_t size, uint64_t *out,
			struct tw_error *err)
{
	tw_cleanup(tw_maps_free) struct tw_maps maps;
	tw_maps_read(tid, &maps);
	*out = 0;
	uint64_t gap = LOWEST_ADDRESS;
	tw_vec_each(area, &maps.areas) {
		uint64_t below = area->start - size;
		uint64_t above = TW_MAX(gap, (high + GROWTH_MARGIN) & ~0xfffULL);
		if (area->start <= low && area->start >= gap + size && high - below < REACH)
			*out = below;
		else if (!*out && above + size + GROWTH_MARGIN <= area->start &&
			 above + size - low < REACH)
			*out = above;
		gap = area->end;
	}
	return *out || tw_fail(err, TW_UNAVAILABLE, "choose fewer functions with --only",
			       "there is no room for probes near the code at 0x%" PRIx64, low);
}

bool tw_is_mapped_from(int32_t tid, uint64_t address, const char *name)
{
	tw_cleanup(tw_maps_free) struct tw_maps maps;
	tw_maps_read(tid, &maps);
	size_t index = tw_maps_from(&maps, address);
	return index < maps.areas.len && maps.areas.items[index].start <= address &&
	       !strcmp(maps.areas.items[index].name, name);
}

bool tw_has_foreign_seccomp(int32_t tid)
{
	uint64_t mode = 0, filters = 0, own_filters = 0;
	tw_procfs_status(tid, "Seccomp", 10, &mode);
	tw_procfs_status(tid, "Seccomp_filters", 10, &filters);
	tw_procfs_status(getpid(), "Seccomp_filters", 10, &own_filters);
	return mode == SECCOMP_MODE_STRICT || filters > own_filters;
}

bool tw_may_have_shadow_stack(int32_t tid)
{
	// With this tunable the loader may enable it, but only after the program has been patched.
	const char *tunables = getenv("GLIBC_TUNABLES");
	if (tunables && strcasestr(tunables, "shstk"))
		return true;
	tw_cleanup(tw_close_file) FILE *status = fopen(tw_procfs_path(tid, "status").text, "re");
	for (char line[256]; status && fgets(line, sizeof(line), status);)
		if (strstr(line, "x86_Thread_features:") == line)
			return strstr(line, "shstk");
	return false;
}
