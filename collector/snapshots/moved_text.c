#include "collector/snapshots/moved_text.h"

#include "base/page.h"
#include "collector/ptrace/procfs.h"
#include "collector/ptrace/tracee.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	NEIGHBOURS = 8, // areas on each side of a copy, among which its file is looked for
	SAMPLES = 16,
	SAMPLE_BYTES = 512,
};

// The load bias of an image, if the area maps this segment of it.
static bool bias_by_segment(const struct tw_area *area, const struct tw_segment *segment,
			    uint64_t *bias)
{
	*bias = area->start - area->offset - (segment->address - segment->offset);
	return area->offset >= tw_page_down(segment->offset) &&
	       area->offset < segment->offset + segment->size;
}

// Probes and the program's own patches may have changed much of the copy. Unrelated code agrees in
// about one byte of twenty, so a third is proof enough.
static bool resembles(const struct tw_text_search *search, const struct tw_image *image,
		      uint64_t bias, uint64_t start, uint64_t end)
{
	size_t compared = 0, equal = 0;
	for (uint64_t at = start; at < end; at += TW_MAX((end - start) / SAMPLES, SAMPLE_BYTES)) {
		uint8_t memory[SAMPLE_BYTES];
		size_t len;
		const uint8_t *code = tw_image_code(image, at - bias, &len);
		len = TW_MIN(len, TW_MIN(end - at, sizeof(memory)));
		struct tw_error ignored;
		if (!tw_tracee_read(search->process, at, memory, len, &ignored))
			return false;
		for (size_t i = 0; i < len; i++) {
			compared += code[i] != 0;
			equal += code[i] != 0 && code[i] == memory[i];
		}
	}
	return equal * 3 > compared;
}

static bool try_bias(const struct tw_text_search *search, struct tw_dso *dso, uint64_t inode,
		     uint64_t bias, struct tw_module *module)
{
	size_t count;
	const struct tw_segment *segments = tw_image_segments(dso->image, &count);
	for (const struct tw_segment *text = segments; text < segments + count; text++) {
		uint64_t start = TW_MAX(module->start, bias + text->address);
		uint64_t end = TW_MIN(module->end, bias + text->address + text->size);
		if (start >= end || !resembles(search, dso->image, bias, start, end))
			continue;
		// A huge page may hold more than the text.
		if (tw_page_down(start) > module->start) {
			module->end = tw_page_down(start);
			return false;
		}
		module->end = tw_page_up(end);
		module->dso = dso;
		module->inode = inode;
		module->offset = module->start - bias - text->address + text->offset;
		return true;
	}
	return false;
}

static bool try_neighbour(const struct tw_text_search *search, const struct tw_area *neighbour,
			  struct tw_module *module)
{
	struct tw_dso *dso =
		tw_dso_cache_find(search->dsos, search->process, search->tid, neighbour);
	size_t count = 0;
	const struct tw_segment *segments =
		dso && dso->image ? tw_image_load_segments(dso->image, &count) : NULL;
	uint64_t bias;
	for (size_t i = 0; i < count; i++)
		if (bias_by_segment(neighbour, &segments[i], &bias) &&
		    try_bias(search, dso, neighbour->inode, bias, module))
			return true;
	return false;
}

// A program may have moved all its segments. The kernel still knows its file and its entry point.
static bool try_program(const struct tw_text_search *search, const struct tw_area *area,
			struct tw_module *module)
{
	struct tw_procfs_path link = tw_procfs_path(search->tid, "exe");
	char name[PATH_MAX] = "";
	struct stat status;
	if (search->process->entry - area->start >= area->end - area->start ||
	    readlink(link.text, name, sizeof(name) - 1) < 0 || stat(link.text, &status) != 0 ||
	    status.st_ino == area->inode)
		return false;
	struct tw_area file = { .inode = status.st_ino, .name = name };
	struct tw_dso *dso = tw_dso_cache_find(search->dsos, search->process, search->tid, &file);
	return dso && dso->image &&
	       try_bias(search, dso, file.inode,
			search->process->entry - tw_image_entry(dso->image), module);
}

bool tw_moved_text_find(const struct tw_text_search *search, const struct tw_area *area,
			struct tw_module *module)
{
	if (!search->maps)
		return false;
	const struct tw_area *areas = search->maps->areas.items;
	for (int side = -1; side <= 1; side += 2) {
		size_t index = area - areas + side;
		for (int tried = 0; tried < NEIGHBOURS && index < search->maps->areas.len;
		     tried++, index += side) {
			const struct tw_area *neighbour = &areas[index];
			if (!neighbour->inode || neighbour->inode == area->inode ||
			    neighbour->shared)
				continue;
			if (try_neighbour(search, neighbour, module))
				return true;
			// Each huge page may be a deleted file of its own.
			if (!neighbour->deleted)
				break;
		}
	}
	return try_program(search, area, module);
}

bool tw_moved_text_keeps(const struct tw_module *module, const struct tw_maps *maps)
{
	size_t count = 0;
	const struct tw_segment *segments =
		module->image ? tw_image_load_segments(module->image, &count) : NULL;
	for (size_t i = 0; module->inode && i < count; i++) {
		size_t index = tw_maps_from(maps, module->bias + segments[i].address);
		uint64_t bias;
		if (index < maps->areas.len && maps->areas.items[index].inode == module->inode &&
		    bias_by_segment(&maps->areas.items[index], &segments[i], &bias) &&
		    bias == module->bias)
			return true;
	}
	return module->is_program;
}
