#include "collector/snapshots/modules.h"

#include "base/cleanup.h"
#include "base/page.h"
#include "collector/jit/jit.h"
#include "collector/ptrace/procfs.h"
#include "collector/ptrace/protocol.h"
#include "collector/snapshots/moved_text.h"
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
	return tw_moved_text_keeps(module, maps);
}

static void drop(struct tw_session *session, struct tw_process *process, struct tw_module *module)
{
	if (module->announced && module->image)
		tw_tracee_forget_patches(&session->tracee, process, module);
	if (module->announced && !module->injected)
		tw_notify(session, follow->unmapped, process, module);
	tw_process_remove_module(process, module);
}

static bool drop_unmapped(struct tw_session *session, struct tw_process *process,
			  const struct tw_maps *maps)
{
	size_t before = process->modules.len;
	for (size_t i = before; i-- > 0;)
		if (!is_still_mapped(process->modules.items[i], maps))
			drop(session, process, process->modules.items[i]);
	return process->modules.len < before;
}

static bool find_file(const struct tw_text_search *search, const struct tw_area *area,
		      struct tw_module *module, struct tw_error *err)
{
	module->name = "//anon";
	module->inode = area->inode;
	if (!area->inode && strcmp(area->name, "[vdso]") != 0)
		return true;
	module->offset = area->offset + (module->start - area->start);
	module->dso = tw_dso_cache_find(search->dsos, search->process, search->tid, area);
	if (!module->dso)
		return tw_fail_memory(err);
	module->image = module->dso->image;
	// JIT compilers also map their code from memfd files and from /dev/zero.
	bool never_a_file = area->deleted && (!strncmp(area->name, "/memfd:", strlen("/memfd:")) ||
					      !strcmp(area->name, "/dev/zero"));
	if (module->image || !never_a_file)
		module->name = module->dso->name;
	return true;
}

static bool identify(const struct tw_text_search *search, struct tw_process *process,
		     const struct tw_area *area, struct tw_module *module, struct tw_error *err)
{
	if (!find_file(search, area, module, err))
		return false;
	if ((!module->image || area->deleted) && tw_moved_text_find(search, area, module)) {
		module->image = module->dso->image;
		module->name = module->dso->name;
	}
	if (!module->image)
		return true;
	module->bias = tw_image_bias(module->image, module->start, module->offset);
	uint64_t entry = module->bias + tw_image_entry(module->image);
	if (!process->entry && !tw_image_is_library(module->image))
		process->entry = entry;
	module->is_program = entry == process->entry;
	module->is_loader = process->loader_base && module->bias == process->loader_base;
	return true;
}

// Text that is only partly on huge pages takes several areas, and functions lie across their edges.
static bool extend_previous(struct tw_process *process, const struct tw_module *module)
{
	struct tw_module *previous = tw_process_module_at(process, module->start - 1);
	bool continues = previous && module->image && previous->image == module->image &&
			 !previous->written && previous->bias == module->bias &&
			 previous->start - previous->offset == module->start - module->offset;
	if (continues)
		previous->end = module->end;
	return continues;
}

// Adds a module for each part of the area that has none.
static bool add_missing(const struct tw_text_search *search, struct tw_process *process,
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
		if (!identify(search, process, area, &module, err) ||
		    (!extend_previous(process, &module) &&
		     !tw_process_add_module(process, &module, err)))
			return false;
		at = module.end;
	}
	return true;
}

static bool is_dynamic_loader(struct tw_image *image)
{
	uint32_t count = 0;
	if (image && tw_image_is_library(image))
		tw_image_symbols(image, &count);
	for (uint32_t i = 0; i < count; i++)
		if (tw_image_symbol_matches(image, i, TW_LOADER_HOOK))
			return true;
	return false;
}

// After `ld.so ./app` the kernel takes the loader for the program. The real one is then the first
// file to be mapped that is no library, and its entry point is unknown until then.
static void read_start(const struct tw_text_search *search, struct tw_process *process)
{
	process->entry = tw_procfs_auxv(search->tid, AT_ENTRY);
	process->loader_base = tw_procfs_auxv(search->tid, AT_BASE);
	size_t index = tw_maps_from(search->maps, process->entry);
	if (process->loader_base || index == search->maps->areas.len)
		return;
	const struct tw_area *area = &search->maps->areas.items[index];
	const struct tw_dso *dso =
		area->inode ? tw_dso_cache_find(search->dsos, process, search->tid, area) : NULL;
	if (dso && is_dynamic_loader(dso->image)) {
		process->loader_base = process->entry - tw_image_entry(dso->image);
		process->entry = 0;
	}
}

// mprotect gives a record too, and so does moving text to huge pages.
static bool is_replaced_by(const struct tw_module *module, const struct tw_area *area)
{
	if (module->injected || (module->image && (!area->inode || area->deleted)))
		return false;
	return area->inode != module->inode ||
	       (area->inode && area->start - area->offset != module->start - module->offset);
}

// The loader first maps a whole library with the protection of its first segment.
static void clip_to_code(const struct tw_text_search *search, struct tw_area *area)
{
	const struct tw_dso *dso =
		area->inode ? tw_dso_cache_find(search->dsos, search->process, search->tid, area)
			    : NULL;
	size_t count = 0;
	const struct tw_segment *code =
		dso && dso->image ? tw_image_segments(dso->image, &count) : NULL;
	uint64_t end = count ? tw_page_up(code[count - 1].offset + code[count - 1].size) : 0;
	if (end > area->offset)
		area->end = TW_MIN(area->end, area->start + end - area->offset);
}

static bool apply(struct tw_modules *modules, struct tw_mmap_report *report, struct tw_error *err)
{
	struct tw_process *process = tw_tracee_process(&modules->session->tracee, report->pid);
	struct tw_area *area = &report->area;
	// Only an exec maps the vDSO, and a new process follows it.
	if (!process || !process->begun || report->time < process->settled ||
	    !strcmp(area->name, "[vdso]"))
		return true;
	struct tw_text_search search = { &modules->dsos, process, report->tid, NULL };
	clip_to_code(&search, area);
	struct tw_module *module;
	for (uint64_t at = area->start;
	     (module = tw_process_module_from(process, at)) && module->start < area->end;) {
		at = module->end;
		if (is_replaced_by(module, area))
			drop(modules->session, process, module);
	}
	if (!add_missing(&search, process, area, report->time, err))
		return false;
	tw_modules_write(modules, process);
	return true;
}

static int by_time(const void *left, const void *right)
{
	const struct tw_mmap_report *a = left, *b = right;
	return TW_COMPARE(a->time, b->time);
}

bool tw_modules_catch_up(struct tw_modules *modules, struct tw_error *err)
{
	tw_mmap_reports *reports = &modules->session->tracee.mapped;
	tw_vec_each(recorder, &modules->session->recorders)
		if ((*recorder)->follow->report_mappings)
			(*recorder)->follow->report_mappings(*recorder);
	tw_vec_sort(reports, by_time);
	bool ok = true;
	tw_vec_each(report, reports) {
		ok = ok && apply(modules, report, err);
		free((char *)report->area.name);
	}
	reports->len = 0;
	return ok;
}

bool tw_modules_scan(struct tw_modules *modules, struct tw_process *process, int32_t tid,
		     struct tw_error *err)
{
	if (!tw_modules_catch_up(modules, err))
		return false;
	uint64_t now = tw_session_now(modules->session);
	tw_cleanup(tw_maps_free) struct tw_maps maps;
	if (!tw_maps_read(tid, &maps))
		return true;
	process->settled = tw_session_now(modules->session);
	struct tw_text_search search = { &modules->dsos, process, tid, &maps };
	if (!process->modules.len)
		read_start(&search, process);
	// New code may have run already (ifunc resolvers, JIT code), so its record is dated at the
	// previous scan, unless something was unmapped, whose place it may have taken.
	uint64_t since = drop_unmapped(modules->session, process, &maps) ? now : process->scanned;
	process->scanned = now;
	tw_vec_each(area, &maps.areas)
		if (area->executable && strcmp(area->name, "[vsyscall]") != 0 &&
		    strcmp(area->name, "/memfd:" TW_TRANSLATION_MEMFD) != 0 &&
		    !add_missing(&search, process, area, since, err))
			return false;
	if (process->begun)
		tw_modules_write(modules, process);
	return tw_jit_update(modules->session, process, tid, &maps, err);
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
			tw_dso_cache_keep(&modules->dsos, module->dso, modules->session->writer,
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
