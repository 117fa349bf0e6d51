#include "image/kernel/kcore.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "base/sort.h"
#include "image/image.h"

#include <elf.h>

const char *tw_kcore_file_name(enum tw_kcore_file file)
{
	static const char *const names[TW_KCORE_FILES] = { "kcore", "kallsyms", "modules" };
	return names[file];
}

// Of segments that overlap, the lower keeps the bytes.
static void drop_overlaps(tw_segments *segments)
{
	tw_vec_sort_by_address(segments);
	size_t kept = 0;
	uint64_t end = 0;
	tw_vec_each(segment, segments) {
		uint64_t shared = end > segment->address ? end - segment->address : 0;
		if (shared >= segment->size)
			continue;
		end = segment->address + segment->size;
		segments->items[kept++] =
			(struct tw_segment){ segment->address + shared, segment->offset + shared,
					     segment->size - shared, true };
	}
	segments->len = kept;
}

bool tw_kcore_segments(const char *path, struct tw_cursor headers, uint64_t file_size,
		       tw_segments *out, struct tw_error *err)
{
	Elf64_Ehdr file = { 0 };
	tw_cursor_read(&headers, &file, sizeof(file));
	bool is_elf = !memcmp(file.e_ident, ELFMAG, SELFMAG) && file.e_machine == EM_X86_64 &&
		      file.e_ident[EI_CLASS] == ELFCLASS64;
	headers.pos = TW_MIN(file.e_phoff, headers.len);
	Elf64_Phdr header;
	for (size_t i = 0;
	     is_elf && i < file.e_phnum && tw_cursor_read(&headers, &header, sizeof(header)); i++) {
		uint64_t present = file_size - TW_MIN(header.p_offset, file_size);
		struct tw_segment segment = { header.p_vaddr, header.p_offset,
					      TW_MIN(header.p_filesz, present), true };
		if (header.p_type == PT_LOAD && tw_is_kernel_address(segment.address) &&
		    segment.address + segment.size > segment.address && !tw_vec_push(out, segment))
			return tw_fail_memory(err);
	}
	drop_overlaps(out);
	return out->len || tw_fail(err, TW_BAD_INPUT, "use an intact copy of the file",
				   "%s holds no text of an x86-64 kernel", path);
}

// Ends the last function of each module, and starts each segment, with a symbol that has no name.
// Code there, such as thunks that the kernel allocates, is then not taken for a module's.
static bool mark_unnamed_code(struct tw_kallsyms *kallsyms, const tw_segments *segments)
{
	tw_cleanup(tw_vec_free) tw_addresses starts = { 0 };
	tw_vec_each(segment, segments)
		if (!tw_vec_push(&starts, segment->address))
			return false;
	for (size_t i = 1; i < kallsyms->modules.len; i++) {
		uint64_t end = kallsyms->modules.items[i].end;
		const struct tw_kernel_symbol *last = tw_vec_at_or_before(&kallsyms->symbols, end);
		if (last && last->module == i && !tw_vec_push(&starts, end))
			return false;
	}
	tw_sort_unique(&starts);
	size_t named = kallsyms->symbols.len;
	tw_vec_each(start, &starts) {
		const struct tw_kernel_symbol *symbols = kallsyms->symbols.items;
		size_t before = tw_count_up_to(symbols, named, sizeof(*symbols), *start);
		if ((!before || symbols[before - 1].address != *start) &&
		    !tw_vec_push(&kallsyms->symbols,
				 (struct tw_kernel_symbol){ .address = *start }))
			return false;
	}
	tw_vec_sort_by_address(&kallsyms->symbols);
	return true;
}

// Gives each run of one module's symbols to that module.
static bool divide(struct tw_kcore *kcore, const struct tw_segment *segment)
{
	const struct tw_kernel_symbol *symbols = kcore->kallsyms.symbols.items;
	size_t count = kcore->kallsyms.symbols.len;
	size_t next = tw_vec_count_up_to(&kcore->kallsyms.symbols, segment->address);
	uint64_t end = segment->address + segment->size;
	for (uint64_t at = segment->address, until; at < end; at = until, next++) {
		uint32_t module = symbols[next - 1].module;
		while (next < count && symbols[next].address < end &&
		       symbols[next].module == module)
			next++;
		until = next < count ? TW_MIN(symbols[next].address, end) : end;
		struct tw_segment run = { at, segment->offset + (at - segment->address), until - at,
					  true };
		if (run.size && !tw_vec_push(&kcore->text.items[module], run))
			return false;
	}
	return true;
}

static struct tw_cursor contents(const struct tw_kcore *kcore, enum tw_kcore_file file)
{
	return tw_cursor_over(kcore->files[file].data, kcore->files[file].len);
}

bool tw_kcore_open(const char *const paths[TW_KCORE_FILES], struct tw_kcore **out,
		   struct tw_error *err)
{
	tw_cleanup(tw_kcore_close) struct tw_kcore *kcore = calloc(1, sizeof(*kcore));
	if (!kcore)
		return tw_fail_memory(err);
	for (size_t i = 0; i < TW_KCORE_FILES; i++) {
		uint64_t limit = i == TW_KCORE_TEXT ? TW_MAX_KCORE_BYTES : TW_MAX_KALLSYMS_BYTES;
		bool absent = i == TW_KCORE_MODULES && (!paths[i] || access(paths[i], F_OK));
		if (!absent && !tw_file_map(paths[i], limit, &kcore->files[i], err))
			return false;
	}
	tw_cleanup(tw_vec_free) tw_segments segments = { 0 };
	struct tw_cursor text = contents(kcore, TW_KCORE_TEXT);
	if (!tw_kcore_segments(paths[TW_KCORE_TEXT], text, text.len, &segments, err) ||
	    !tw_kallsyms_parse(paths[TW_KCORE_KALLSYMS], contents(kcore, TW_KCORE_KALLSYMS),
			       contents(kcore, TW_KCORE_MODULES), &kcore->kallsyms, err))
		return false;
	if (!mark_unnamed_code(&kcore->kallsyms, &segments) ||
	    !tw_vec_fill(&kcore->text, kcore->kallsyms.modules.len))
		return tw_fail_memory(err);
	tw_vec_each(segment, &segments)
		if (!divide(kcore, segment))
			return tw_fail_memory(err);
	*out = tw_take(kcore);
	return true;
}

void tw_kcore_close(struct tw_kcore **kcore)
{
	struct tw_kcore *self = tw_take(*kcore);
	if (!self)
		return;
	for (size_t i = 0; i < TW_KCORE_FILES; i++)
		tw_file_unmap(&self->files[i]);
	tw_kallsyms_free(&self->kallsyms);
	tw_vec_each(text, &self->text)
		tw_vec_free(text);
	tw_vec_free(&self->text);
	free(self);
}

bool tw_kcore_open_image(const struct tw_kcore *kcore, uint32_t module, struct tw_image **out,
			 struct tw_error *err)
{
	struct tw_kernel_code code = {
		.bytes = kcore->files[TW_KCORE_TEXT].data,
		.len = kcore->files[TW_KCORE_TEXT].len,
		.segments = kcore->text.items[module].items,
		.segment_count = kcore->text.items[module].len,
		.symbols = kcore->kallsyms.symbols.items,
		.symbol_count = kcore->kallsyms.symbols.len,
	};
	return tw_image_open_kernel(kcore->kallsyms.modules.items[module].name, &code, out, err);
}
