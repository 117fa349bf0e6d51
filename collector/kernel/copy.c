#include "collector/kernel/copy.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "base/page.h"
#include "base/sort.h"
#include "recording/format/code.h"

#include <elf.h>
#include <inttypes.h>

#define LONGEST_FUNCTION (1 << 20)
#define INT3 0xcc
// Modules lie above this, or above 0xffffffffc0000000 in a kernel that is built for KASLR.
#define MODULE_AREA 0xffffffffa0000000

struct kernel_copier {
	const struct tw_running_kernel *kernel;
	struct tw_kernel_copy *out;
	struct tw_buffer text;
	tw_segments pages;      // runs of them, with offsets in `text`, in the order of reading
	struct tw_map has_code; // by the address of each page that has been looked at
	bool failed;
};

// Where a function outside the kernel proper ends at the latest. kallsyms gives no sizes. A
// module's last function is taken to reach no further than the page after its own, as perf takes
// it.
static uint64_t end_of_function(const struct tw_kallsyms *symbols,
				const struct tw_kernel_symbol *symbol)
{
	const struct tw_kernel_module *module = &symbols->modules.items[symbol->module];
	size_t index = tw_vec_count_up_to(&symbols->symbols, symbol->address);
	const struct tw_kernel_symbol *next =
		index < symbols->symbols.len ? &symbols->symbols.items[index] : NULL;
	uint64_t size = next ? TW_MIN(next->address - symbol->address, LONGEST_FUNCTION)
			     : TW_MIN(UINT64_MAX - symbol->address, LONGEST_FUNCTION);
	if (!module->start)
		return symbol->address + size;
	// ftrace goes on listing a module's start-up functions, whose memory is freed.
	if (symbol->address < module->start || symbol->address >= module->end)
		return symbol->address;
	if (!next || next->module != symbol->module)
		size = TW_MIN(size, 2 * TW_PAGE_BYTES - symbol->address % TW_PAGE_BYTES);
	return TW_MIN(symbol->address + size, module->end);
}

// Unmapped memory reads as zeros, and the kernel fills the unused parts of its text with INT3.
static bool is_blank(const uint8_t *page)
{
	return (!*page || *page == INT3) && !memcmp(page, page + 1, TW_PAGE_BYTES - 1);
}

// Above the highest mapping, /proc/kcore of Linux 6.1 gives again whatever was read last.
static bool repeats_last_page(const struct kernel_copier *copier, const uint8_t *page)
{
	return copier->text.len && !memcmp(page, page - TW_PAGE_BYTES, TW_PAGE_BYTES);
}

// Copies a page, unless it is blank. Says whether it has code.
static bool copy_page(struct kernel_copier *copier, uint64_t address)
{
	const uint64_t *known = tw_map_find(&copier->has_code, address);
	if (known)
		return *known;
	uint8_t *page = tw_buffer_room(&copier->text, TW_PAGE_BYTES);
	bool has_code = page &&
			tw_running_kernel_read(copier->kernel, address, page, TW_PAGE_BYTES) &&
			!is_blank(page) && !repeats_last_page(copier, page);
	struct tw_segment segment = { address, copier->text.len, TW_PAGE_BYTES, true };
	copier->failed |= !tw_map_set(&copier->has_code, address, has_code) ||
			  (has_code && !tw_vec_push(&copier->pages, segment));
	copier->text.len += has_code ? TW_PAGE_BYTES : 0;
	return has_code;
}

// Its padding is kept too, since perf reads only one segment for the kernel proper.
static bool copy_kernel_proper(struct kernel_copier *copier)
{
	uint64_t start = tw_page_down(copier->out->start), size = copier->out->end - start;
	uint8_t *text = tw_buffer_room(&copier->text, size);
	if (!text)
		return true; // the buffer keeps the failure
	if (!tw_running_kernel_read(copier->kernel, start, text, size))
		return false;
	copier->text.len = size;
	tw_buffer_align(&copier->text, TW_PAGE_BYTES);
	copier->failed |= !tw_vec_push(&copier->pages,
				       (struct tw_segment){ start, 0, copier->text.len, true });
	return copier->text.failed || !is_blank(copier->text.data);
}

static void list_symbol(struct kernel_copier *copier, uint64_t address, char type, const char *name,
			const char *module)
{
	tw_buffer_format(&copier->out->files[TW_KCORE_KALLSYMS], "%" PRIx64 " %c %s%s%s\n", address,
			 type, name, module ? "\t" : "", module ? module : "");
}

static void copy_functions(struct kernel_copier *copier, const struct tw_kallsyms *symbols)
{
	const struct tw_kernel_copy *out = copier->out;
	tw_vec_each(symbol, &symbols->symbols) {
		if (!symbol->module) {
			if (symbol->address >= out->start && symbol->address <= out->end)
				list_symbol(copier, symbol->address, symbol->type, symbol->name,
					    NULL);
			continue;
		}
		uint64_t page = tw_page_down(symbol->address),
			 end = end_of_function(symbols, symbol);
		if (end > symbol->address)
			list_symbol(copier, symbol->address, symbol->type, symbol->name,
				    symbols->modules.items[symbol->module].name);
		while (end > symbol->address && page < end && copy_page(copier, page))
			page += TW_PAGE_BYTES;
	}
}

// A jump through a register, and then an INT3.
static bool is_thunk(const struct tw_running_kernel *kernel, uint64_t address)
{
	enum { REX_B = 0x41 };
	uint8_t code[4] = { 0 };
	tw_running_kernel_read(kernel, address, code, sizeof(code));
	const uint8_t *jump = code + (code[0] == REX_B);
	return jump[0] == 0xff && (jump[1] & 0xf8) == 0xe0 && jump[2] == INT3;
}

// Against Indirect Target Selection, the kernel sends indirect branches through thunks that it
// allocates among the modules and lists nowhere. Only the branches to them tell where they are.
static void copy_thunks(struct kernel_copier *copier)
{
	tw_cleanup(tw_vec_free) tw_addresses targets = { 0 };
	const uint8_t *text = copier->text.data;
	tw_vec_each(page, &copier->pages) {
		for (size_t at = page->offset; at < page->offset + page->size; at++) {
			bool conditional = at && text[at - 1] == 0x0f && text[at] >> 4 == 8;
			int32_t distance;
			if (((text[at] | 1) != 0xe9 && !conditional) || at + 5 > copier->text.len)
				continue;
			memcpy(&distance, text + at + 1, sizeof(distance));
			uint64_t target =
				page->address + (at - page->offset) + 5 + (uint64_t)distance;
			if (target >= TW_MAX(MODULE_AREA, copier->out->end) &&
			    !tw_map_find(&copier->has_code, tw_page_down(target)))
				copier->failed |= !tw_vec_push(&targets, target);
		}
	}
	tw_sort_unique(&targets);
	tw_vec_each(target, &targets)
		if (is_thunk(copier->kernel, *target) && copy_page(copier, tw_page_down(*target)))
			list_symbol(copier, *target, 't', "__x86_indirect_its_thunk", NULL);
}

static void write_kcore(struct kernel_copier *copier)
{
	struct tw_buffer *out = &copier->out->files[TW_KCORE_TEXT];
	tw_cleanup(tw_vec_free) TW_VEC(Elf64_Phdr) runs = { 0 };
	tw_vec_sort_by_address(&copier->pages);
	tw_vec_each(page, &copier->pages) {
		bool follows = runs.len && page[-1].address + page[-1].size == page->address;
		Elf64_Phdr run = { PT_LOAD, PF_R | PF_X, .p_vaddr = page->address,
				   .p_align = TW_PAGE_BYTES };
		if (!follows && !tw_vec_push(&runs, run)) {
			copier->failed = true;
			return;
		}
		tw_vec_last(&runs)->p_memsz = tw_vec_last(&runs)->p_filesz += page->size;
	}
	Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_CORE,
		.e_machine = EM_X86_64,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(header),
		.e_ehsize = sizeof(header),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = TW_MIN(runs.len, PN_XNUM - 1),
	};
	tw_buffer_add(out, &header, sizeof(header));
	uint64_t offset = tw_page_up(sizeof(header) + runs.len * sizeof(Elf64_Phdr));
	tw_vec_each(run, &runs) {
		run->p_offset = offset;
		offset += run->p_filesz;
		tw_buffer_add(out, run, sizeof(*run));
	}
	tw_buffer_align(out, TW_PAGE_BYTES);
	tw_vec_each(page, &copier->pages)
		tw_buffer_add(out, copier->text.data + page->offset, page->size);
}

static void free_copier(struct kernel_copier *copier)
{
	tw_buffer_free(&copier->text);
	tw_vec_free(&copier->pages);
	tw_map_free(&copier->has_code);
}

bool tw_kernel_copy_make(const struct tw_running_kernel *kernel, const struct tw_kallsyms *symbols,
			 struct tw_kernel_copy *out, struct tw_error *err)
{
	tw_cleanup(free_copier) struct kernel_copier copier = { kernel, .out = out };
	out->start = tw_kallsyms_address(symbols, "_stext");
	out->end = tw_kallsyms_address(symbols, "_etext");
	if (!out->start || out->end <= out->start || out->end > tw_page_down(UINT64_MAX) ||
	    out->end - out->start > TW_MAX_KCORE_BYTES || !copy_kernel_proper(&copier))
		return tw_fail(
			err, TW_UNAVAILABLE, "record without --kernel",
			"/proc/kcore has no code where /proc/kallsyms says that the kernel's is");
	copy_functions(&copier, symbols);
	copy_thunks(&copier);
	write_kcore(&copier);
	// The lines of /proc/modules, without what only changes from one moment to the next.
	tw_vec_each(module, &symbols->modules)
		if (module->start)
			tw_buffer_format(&out->files[TW_KCORE_MODULES],
					 "%.*s %" PRIu64 " 0 - Live %#" PRIx64 "\n",
					 (int)strlen(module->name) - 2, module->name + 1,
					 module->end - module->start, module->start);
	for (size_t i = 0; i < TW_KCORE_FILES; i++)
		copier.failed |= out->files[i].failed;
	return (!copier.failed && !copier.text.failed) || tw_fail_memory(err);
}

void tw_kernel_copy_free(struct tw_kernel_copy *copy)
{
	for (size_t i = 0; i < TW_KCORE_FILES; i++)
		tw_buffer_free(&copy->files[i]);
}

size_t tw_kernel_copy_module(const struct tw_running_kernel *kernel,
			     const struct tw_kallsyms *symbols, uint32_t module, uint64_t time,
			     struct tw_buffer *out)
{
	tw_cleanup(tw_free) uint8_t *bytes = malloc(LONGEST_FUNCTION);
	size_t count = 0;
	out->failed |= !bytes;
	tw_vec_each(symbol, &symbols->symbols) {
		// Of several names for one address, the first is kept.
		if (!bytes || symbol->module != module ||
		    (symbol > symbols->symbols.items && symbol[-1].address == symbol->address))
			continue;
		struct tw_code_record record = {
			TW_CODE_LOADED,       time,
			symbol->address,      end_of_function(symbols, symbol) - symbol->address,
			.name = symbol->name, .bytes = bytes
		};
		if (record.size &&
		    tw_running_kernel_read(kernel, record.address, bytes, record.size)) {
			tw_code_record_encode(out, &record);
			count++;
		}
	}
	return count;
}
