#include "collector/sampler/faulted_memory.h"

#include "base/cleanup.h"
#include "base/map.h"

#include <string.h>

// Reading long maps takes about a microsecond for each area, and holds up the process's mmap calls.
// So they are read at most once in twenty times that long.
#define SHORT_MAPS 256
#define REUSE_NS_PER_AREA 20000

static void refresh(struct tw_maps_cache *cache, const struct tw_task *task, uint64_t last_fault,
		    uint64_t now)
{
	if (cache->process == task->process &&
	    (last_fault < cache->read_at || now < cache->reuse_until))
		return;
	tw_maps_cache_free(cache);
	if (!tw_maps_read(task->tid, &cache->maps) &&
	    (tw_maps_cache_free(cache), !tw_maps_read(task->process->pid, &cache->maps)))
		return;
	size_t areas = cache->maps.areas.len;
	cache->process = task->process;
	cache->read_at = now;
	cache->reuse_until = areas > SHORT_MAPS ? now + areas * REUSE_NS_PER_AREA : 0;
}

// The maps are read only now, so memory that has been unmapped since its faults gets no name.
void tw_faulted_memory_list(struct tw_maps_cache *cache, const struct tw_task *task,
			    const struct tw_sample *samples, size_t count, uint64_t now,
			    struct tw_buffer *blob)
{
	while (count && samples[count - 1].event != TW_PAGE_FAULTS)
		count--;
	if (!count)
		return;
	refresh(cache, task, samples[count - 1].time, now);
	tw_cleanup(tw_map_free) struct tw_map listed = { 0 };
	const struct tw_maps *maps = &cache->maps;
	for (const struct tw_sample *sample = samples; sample < samples + count; sample++) {
		size_t index = tw_maps_from(maps, sample->address);
		const struct tw_area *area =
			index < maps->areas.len ? &maps->areas.items[index] : NULL;
		if (sample->event != TW_PAGE_FAULTS || !area || area->start > sample->address ||
		    tw_map_find(&listed, index))
			continue;
		blob->failed |= !tw_map_set(&listed, index, true);
		tw_buffer_le(blob, area->start, 8);
		tw_buffer_le(blob, area->end, 8);
		tw_buffer_add(blob, area->name, strlen(area->name) + 1);
	}
}

void tw_maps_cache_free(struct tw_maps_cache *cache)
{
	tw_maps_free(&cache->maps);
	*cache = (struct tw_maps_cache){ 0 };
}
