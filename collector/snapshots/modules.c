#include "collector/snapshots/modules.h"

#include "base/cleanup.h"
#include "collector/ptrace/procfs.h"
#include "collector/ptrace/protocol.h"
#include "collector/sources/source.h"

#include <elf.h>
#include <string.h>

// mprotect splits a mapping, but its code stays, and so do our patches in it.
static bool is_still_mapped(const struct tw_module *module, const struct tw_maps *maps)
{
	for (size_t i = tw_maps_from(maps, module->start);
	     i < maps->areas.len && maps->areas.items[i].start < module->end; i++) {
		const struct tw_area *area = &maps->areas.items[i];
		bool same_bytes = !area->inode ||
				  area->start - area->offset == module->start - module->offset;
		if (module->injected || (area->inode == module->inode && same_bytes))
			return true;
	}
	return false;
}

static void drop(struct tw_session *session, struct tw_process *process, struct tw_module *module)
{
	if (module->announced && module->image)
		tw_tracee_forget_patches(&session->tracee, process, module);
	if (module->announced && !module->injected)
		tw_notify(session, follow->unmapped, process, module);
	free(module);
}

static bool drop_unmapped(struct tw_session *session, struct tw_process *process,
			  const struct tw_maps *maps)
{
	size_t before = process->modules.len;
	for (size_t i = before; i-- > 0;) {
		struct tw_module **place = process->modules.items + i, *module = *place;
		if (is_still_mapped(module, maps))
			continue;
		memmove(place, place + 1,
			(--process->modules.len - i) * sizeof(struct tw_module *));
		drop(session, process, module);
	}
	return process->modules.len < before;
}

static bool identify(struct tw_modules *modules, const struct tw_process *process, int32_t tid,
		     const struct tw_area *area, struct tw_module *module, struct tw_error *err)
{
	module->name = "//anon";
	module->inode = area->inode;
	if (!area->inode && strcmp(area->name, "[vdso]") != 0)
		return true;
	module->offset = area->offset + (module->start - area->start);
	module->dso = tw_dso_cache_find(&modules->dsos, process, tid, area);
	if (!module->dso)
		return tw_fail_memory(err);
	module->image = module->dso->image;
	// JIT compilers also map their code from memfd files and from /dev/zero.
	bool never_a_file = area->deleted && (!strncmp(area->name, "/memfd:", strlen("/memfd:")) ||
					      !strcmp(area->name, "/dev/zero"));
	if (module->image || !never_a_file)
		module->name = module->dso->name;
	if (!module->image)
		return true;
	module->bias = tw_image_bias(module->image, module->start, module->offset);
	module->is_program = module->bias + tw_image_entry(module->image) == process->entry;
	module->is_loader = process->loader_base && module->bias == process->loader_base;
	return true;
}

// Adds a module for each part of the area that has none.
static bool add_missing(struct tw_modules *modules, struct tw_process *process, int32_t tid,
			const struct tw_area *area, uint64_t since, struct tw_error *err)
{
	for (uint64_t at = area->start; at < area->end;) {
		const struct tw_module *next = tw_process_module_from(process, at);
		if (next && next->start <= at) {
			at = next->end;
			continue;
		}
		struct tw_module module = { .start = at,
					    .end = next ? TW_MIN(next->start, area->end)
							: area->end,
					    .since = since };
		if (!identify(modules, process, tid, area, &module, err) ||
		    !tw_process_add_module(process, &module, err))
			return false;
		at = module.end;
	}
	return true;
}

bool tw_modules_scan(struct tw_modules *modules, struct tw_process *process, int32_t tid,
		     struct tw_error *err)
{
	uint64_t now = tw_session_now(modules->session);
	tw_cleanup(tw_maps_free) struct tw_maps maps;
	if (!tw_maps_read(tid, &maps))
		return true;
	if (!process->modules.len) {
		process->entry = tw_procfs_auxv(tid, AT_ENTRY);
		process->loader_base = tw_procfs_auxv(tid, AT_BASE);
	}
	// New code may have run already (ifunc resolvers, JIT code), so its record is dated at the
	// previous scan, unless something was unmapped, whose place it may have taken.
	uint64_t since = drop_unmapped(modules->session, process, &maps) ? now : process->scanned;
	process->scanned = now;
	tw_vec_each(area, &maps.areas)
		if (area->executable && strcmp(area->name, "[vsyscall]") != 0 &&
		    strcmp(area->name, "/memfd:" TW_TRANSLATION_MEMFD) != 0 &&
		    !add_missing(modules, process, tid, area, since, err))
			return false;
	if (process->begun)
		tw_modules_write(modules, process);
	return true;
}

void tw_modules_write(struct tw_modules *modules, struct tw_process *process)
{
	tw_vec_each(each, &process->modules) {
		struct tw_module *module = *each;
		if (module->written)
			continue;
		module->written = true;
		modules->written++;
		if (module->dso) {
			tw_dso_cache_keep(module->dso, modules->session->writer,
					  modules->session->notes);
			module->build_id = module->dso->build_id;
		}
		struct tw_mmap mmap = { .start = module->start,
					.size = module->end - module->start,
					.offset = module->offset,
					.name = module->name,
					.build_id = module->build_id };
		struct tw_stamp stamp = { process->pid, process->pid, module->since };
		tw_writer_mmap(modules->session->writer, stamp, &mmap);
	}
}
