#include "collector/session/modules.h"

#include "base/cleanup.h"
#include "collector/ptrace/guardian/client.h"
#include "collector/ptrace/procfs.h"
#include "collector/triggers/breakpoints.h"

#include <elf.h>
#include <string.h>

#define SHORT_MAPS 256
#define AREAS_PER_REFRESH 64

// The index of the first module that ends after the address.
static size_t first_from(const struct tw_process *process, uint64_t address)
{
	size_t low = 0, high = process->modules.len;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (process->modules.items[middle]->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct tw_module *tw_process_module_at(const struct tw_process *process, uint64_t address)
{
	size_t index = first_from(process, address);
	struct tw_module *module =
		index < process->modules.len ? process->modules.items[index] : NULL;
	return module && module->start <= address ? module : NULL;
}

static bool insert(struct tw_process *process, const struct tw_module *module, struct tw_error *err)
{
	size_t index = first_from(process, module->start);
	struct tw_module *copy = malloc(sizeof(*copy));
	if (!copy || !tw_vec_push(&process->modules, copy)) {
		free(copy);
		return tw_fail_memory(err);
	}
	*copy = *module;
	struct tw_module **place = process->modules.items + index;
	memmove(place + 1, place, (process->modules.len - 1 - index) * sizeof(struct tw_module *));
	*place = copy;
	return true;
}

// A change of protection splits a mapping, but its code, and our patches in it, stay.
static bool is_still_mapped(const struct tw_module *module, const struct tw_maps *maps)
{
	for (size_t i = tw_maps_from(maps, module->start);
	     i < maps->areas.len && maps->areas.items[i].start < module->end; i++) {
		const struct tw_area *area = &maps->areas.items[i];
		bool same_bytes = !area->inode ||
				  area->start - area->offset == module->start - module->offset;
		if (module->claimed || (area->inode == module->inode && same_bytes))
			return true;
	}
	return false;
}

static void drop(struct tw_run *run, struct tw_process *process, struct tw_module *module)
{
	if (module->told && module->image) {
		uint64_t range[] = { module->start, module->end };
		tw_guardian_send(run->session.guardian, TW_REQUEST_FORGET, process->pid, range,
				 sizeof(range));
		tw_breakpoints_remove(process, module);
	}
	tw_run_each_recorder(recorder, run) if (process->begun && module->told &&
						!module->claimed && recorder->ops->unmapped)
		recorder->ops->unmapped(recorder, process, module);
	free(module);
}

static bool drop_unmapped(struct tw_run *run, struct tw_process *process,
			  const struct tw_maps *maps)
{
	size_t before = process->modules.len;
	for (size_t i = before; i-- > 0;) {
		struct tw_module **place = process->modules.items + i, *module = *place;
		if (is_still_mapped(module, maps))
			continue;
		memmove(place, place + 1,
			(--process->modules.len - i) * sizeof(struct tw_module *));
		drop(run, process, module);
	}
	return process->modules.len < before;
}

static bool is_code(const struct tw_area *area)
{
	return area->executable && strcmp(area->name, "[vsyscall]") != 0;
}

static bool describe(struct tw_run *run, const struct tw_process *process, int32_t tid,
		     const struct tw_area *area, struct tw_module *module, struct tw_error *err)
{
	module->name = "//anon";
	module->inode = area->inode;
	if (!area->inode && strcmp(area->name, "[vdso]") != 0)
		return true;
	module->offset = area->offset + (module->start - area->start);
	module->shelved = tw_shelf_find(&run->shelf, process, tid, area);
	if (!module->shelved)
		return tw_fail_memory(err);
	module->image = module->shelved->image;
	// JIT compilers also map their code from memfd files and from /dev/zero.
	bool never_a_file = area->deleted && (!strncmp(area->name, "/memfd:", strlen("/memfd:")) ||
					      !strcmp(area->name, "/dev/zero"));
	if (module->image || !never_a_file)
		module->name = module->shelved->name;
	if (!module->image)
		return true;
	module->bias = tw_image_bias(module->image, module->start, module->offset);
	module->is_program = module->bias + tw_image_entry(module->image) == process->entry;
	module->is_loader = process->loader_base && module->bias == process->loader_base;
	return true;
}

// Adds a module for each part of the area that has none.
static bool cover(struct tw_run *run, struct tw_process *process, int32_t tid,
		  const struct tw_area *area, uint64_t since, struct tw_error *err)
{
	for (uint64_t at = area->start; at < area->end;) {
		size_t index = first_from(process, at);
		const struct tw_module *next =
			index < process->modules.len ? process->modules.items[index] : NULL;
		if (next && next->start <= at) {
			at = next->end;
			continue;
		}
		struct tw_module module = { .start = at,
					    .end = next ? TW_MIN(next->start, area->end)
							: area->end,
					    .since = since };
		if (!describe(run, process, tid, area, &module, err) ||
		    !insert(process, &module, err))
			return false;
		at = module.end;
	}
	return true;
}

bool tw_modules_scan(struct tw_run *run, struct tw_process *process, int32_t tid,
		     struct tw_error *err)
{
	uint64_t now = tw_run_now(run);
	tw_cleanup(tw_maps_free) struct tw_maps maps;
	if (!tw_maps_read(tid, &maps))
		return true;
	if (!process->modules.len) {
		process->entry = tw_procfs_auxv(tid, AT_ENTRY);
		process->loader_base = tw_procfs_auxv(tid, AT_BASE);
	}
	// New code may have run already (ifunc resolvers, JIT code), so it dates from the scan
	// before, unless it may have taken the place of code that ran since then.
	uint64_t since = drop_unmapped(run, process, &maps) ? now : process->scanned;
	process->scanned = now;
	process->areas = maps.areas.len;
	process->put_off = 0;
	tw_vec_each(area, &maps.areas)
		if (is_code(area) && !cover(run, process, tid, area, since, err))
			return false;
	if (process->begun)
		tw_modules_write(run, process);
	return true;
}

bool tw_modules_refresh(struct tw_run *run, struct tw_process *process, int32_t tid,
			struct tw_error *err)
{
	if (process->areas > SHORT_MAPS && process->put_off < process->areas / AREAS_PER_REFRESH &&
	    !run->ending) {
		process->put_off++;
		return true;
	}
	return tw_modules_scan(run, process, tid, err);
}

void tw_modules_write(struct tw_run *run, struct tw_process *process)
{
	tw_vec_each(each, &process->modules) {
		struct tw_module *module = *each;
		if (module->written)
			continue;
		module->written = true;
		run->mappings_written++;
		if (module->shelved) {
			tw_shelf_keep(module->shelved, run->session.writer, run->session.notes);
			module->build_id = module->shelved->build_id;
		}
		struct tw_mmap mmap = { .start = module->start,
					.size = module->end - module->start,
					.offset = module->offset,
					.name = module->name,
					.build_id = module->build_id };
		struct tw_stamp stamp = { process->pid, process->pid, module->since };
		tw_writer_mmap(run->session.writer, stamp, &mmap);
	}
}

bool tw_session_claim(struct tw_session *session, struct tw_process *process, uint64_t start,
		      uint64_t size, struct tw_error *err)
{
	(void)session;
	struct tw_module module = { .start = start,
				    .end = start + size,
				    .name = "//anon",
				    .claimed = true,
				    .written = true,
				    .told = true };
	return tw_process_module_at(process, start) || insert(process, &module, err);
}

bool tw_modules_inherit(struct tw_process *child, const struct tw_process *parent,
			struct tw_error *err)
{
	child->entry = parent->entry;
	child->loader_base = parent->loader_base;
	child->loaded = parent->loaded;
	tw_vec_each(module, &parent->modules)
		if (!insert(child, *module, err))
			return false;
	return true;
}

void tw_modules_free(struct tw_process *process)
{
	tw_vec_each(module, &process->modules)
		free(*module);
	tw_vec_free(&process->modules);
}
