#include "collector/sources/probe/process/inspect.h"

#include "base/cleanup.h"
#include "base/page.h"
#include "collector/ptrace/maps.h"
#include "collector/ptrace/procfs.h"

#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>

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
		uint64_t above = TW_MAX(gap, tw_page_down(high + GROWTH_MARGIN));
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

// With this tunable the C library may enable it, but only after the program has been patched.
static bool asks_for_shadow_stack(int32_t tid)
{
	tw_cleanup(tw_close_file) FILE *file = fopen(tw_procfs_path(tid, "environ").text, "re");
	tw_cleanup(tw_free) char *variable = NULL;
	for (size_t size = 0; file && getdelim(&variable, &size, '\0', file) > 0;)
		if (strstr(variable, "GLIBC_TUNABLES=") == variable &&
		    strcasestr(variable, "shstk"))
			return true;
	return false;
}

bool tw_may_have_shadow_stack(int32_t tid)
{
	if (asks_for_shadow_stack(tid))
		return true;
	tw_cleanup(tw_close_file) FILE *status = fopen(tw_procfs_path(tid, "status").text, "re");
	for (char line[256]; status && fgets(line, sizeof(line), status);)
		if (strstr(line, "x86_Thread_features:") == line)
			return strstr(line, "shstk");
	return false;
}

// prlimit is quicker, but needs CAP_SYS_RESOURCE for a process of another user.
uint64_t tw_address_space_limit(int32_t tid)
{
	struct rlimit limit;
	if (!prlimit(tid, RLIMIT_AS, NULL, &limit))
		return limit.rlim_cur;
	static const char label[] = "Max address space";
	tw_cleanup(tw_close_file) FILE *limits = fopen(tw_procfs_path(tid, "limits").text, "re");
	for (char line[256]; limits && fgets(line, sizeof(line), limits);)
		if (strstr(line, label) == line) {
			char *end;
			uint64_t bytes = strtoull(line + strlen(label), &end, 10);
			return end == line + strlen(label) ? RLIM_INFINITY : bytes;
		}
	return RLIM_INFINITY;
}
