/* image.c: opens an image, and reads its segments and code sections. */
#include "image/image.h"

#include "image/elf/state.h"

// A flag tells a position-independent program from a shared library. Older linkers do not set it,
// but they too give only programs an entry for the debugger.
static bool is_pie(const struct tw_image *image, const GElf_Phdr *dynamic)
{
	struct tw_cursor file = tw_cursor_over(image->elf.bytes, image->elf.len);
	tw_cursor_take(&file, dynamic->p_offset);
	for (uint64_t tag; (tag = tw_cursor_le(&file, tw_image_word_size(image))) != DT_NULL;)
		if (((tw_cursor_le(&file, tw_image_word_size(image)) & DF_1_PIE) &&
		     tag == DT_FLAGS_1) ||
		    tag == DT_DEBUG)
			return true;
	return false;
}

static bool read_segments(struct tw_image *image, bool *cut_off)
{
	size_t count = 0;
	elf_getphdrnum(image->elf.handle, &count);
	GElf_Phdr header;
	for (size_t i = 0; i < count && gelf_getphdr(image->elf.handle, (int)i, &header); i++) {
		if (header.p_type == PT_GNU_EH_FRAME)
			image->eh_frame_hdr = header.p_vaddr;
		if (header.p_type == PT_DYNAMIC && image->is_library)
			image->is_library = !is_pie(image, &header);
		if (header.p_type != PT_LOAD)
			continue;
		uint64_t present = image->elf.len - TW_MIN(header.p_offset, image->elf.len);
		*cut_off |= (header.p_flags & PF_X) && header.p_filesz > present;
		struct tw_segment segment = {
			.address = header.p_vaddr,
			.offset = header.p_offset,
			.size = TW_MIN(header.p_filesz, present),
			.executable = header.p_flags & PF_X,
		};
		if (segment.address + segment.size > segment.address &&
		    !tw_vec_push(&image->segments, segment))
			return false;
	}
	tw_vec_sort_by_address(&image->segments);
	return true;
}

static enum tw_symbol_kind kind_of_section(const char *name)
{
	if (strcmp(name, ".tickwise.stubs") == 0)
		return TW_SYMBOL_STUB;
	bool plt = strcmp(name, ".plt") == 0 || strcmp(name, ".iplt") == 0 ||
		   strncmp(name, ".plt.", 5) == 0;
	return plt ? TW_SYMBOL_PLT : TW_SYMBOL_FUNCTION;
}

static void drop_overlapping_regions(struct tw_image *image)
{
	tw_vec_sort_by_address(&image->regions);
	size_t kept = 0;
	tw_vec_each(region, &image->regions)
		if (kept == 0 || region->start >= image->regions.items[kept - 1].end)
			image->regions.items[kept++] = *region;
	image->regions.len = kept;
}

static bool add_region(struct tw_image *image, uint64_t start, uint64_t size, const char *name)
{
	size_t present = tw_image_cursor(image, start).len;
	struct tw_code_region region = { start, start + TW_MIN(size, present), name,
					 kind_of_section(name) };
	return region.start == region.end || tw_vec_push(&image->regions, region);
}

static bool read_regions(struct tw_image *image)
{
	bool code_removed = false;
	for (struct tw_section section = { 0 }; tw_elf_next_section(&image->elf, &section);) {
		const GElf_Shdr *header = &section.header;
		image->is_go |= !strcmp(section.name, ".go.buildinfo");
		if (!(header->sh_flags & SHF_EXECINSTR) || !(header->sh_flags & SHF_ALLOC))
			continue;
		if (header->sh_type == SHT_NOBITS)
			code_removed = true;
		else if (!add_region(image, header->sh_addr, header->sh_size, section.name))
			return false;
	}
	// A debug file has program headers, but they describe the bytes of another file.
	if (image->regions.len == 0 && code_removed)
		image->segments.len = 0;
	if (image->regions.len == 0)
		tw_vec_each(segment, &image->segments)
			if (segment->executable &&
			    !add_region(image, segment->address, segment->size, ""))
				return false;
	drop_overlapping_regions(image);
	return true;
}

static bool read_layout(struct tw_image *image, struct tw_error *err)
{
	GElf_Ehdr header;
	bool cut_off = false, is_elf = gelf_getehdr(image->elf.handle, &header);
	if (is_elf) {
		if (header.e_machine != EM_X86_64 && header.e_machine != EM_386)
			return tw_fail(
				err, TW_BAD_INPUT, "name the file that the traced program ran",
				"%s is not for x86", image->path ? image->path : image->name);
		image->is_32bit = header.e_machine == EM_386;
		image->is_library = header.e_type == ET_DYN;
		image->entry = header.e_entry;
		image->build_id = tw_elf_build_id(&image->elf);
	} else if (image->path) {
		return tw_fail(err, TW_BAD_INPUT, "name a program or a shared library",
			       "%s is not an ELF file", image->path);
	}
	struct tw_segment raw = { .size = image->elf.len, .executable = true };
	if (!(is_elf ? read_segments(image, &cut_off) : tw_vec_push(&image->segments, raw)) ||
	    !read_regions(image))
		return tw_fail_memory(err);
	tw_vec_each(segment, &image->segments)
		if (segment->executable && !cut_off && !tw_vec_push(&image->code, *segment))
			return tw_fail_memory(err);
	return true;
}

// Takes ownership of `elf`, also on failure.
static bool create(const char *name, const char *path, const struct tw_search *search,
		   struct tw_elf *elf, struct tw_image **out, struct tw_error *err)
{
	static const struct tw_search no_search;
	tw_cleanup(tw_image_close) struct tw_image *image = malloc(sizeof(*image));
	if (!image) {
		tw_elf_close(elf);
		return tw_fail_memory(err);
	}
	*image = (struct tw_image){
		.name = strdup(name),
		.path = path ? strdup(path) : NULL,
		.search = search ? search : &no_search,
		.elf = *elf,
		.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
	};
	if (!image->name || (path && !image->path))
		return tw_fail_memory(err);
	if (!read_layout(image, err))
		return false;
	*out = tw_take(image);
	return true;
}

bool tw_image_open(const char *name, const char *path, const struct tw_search *search,
		   struct tw_image **out, struct tw_error *err)
{
	struct tw_elf elf;
	return tw_elf_open(path, &elf, err) && create(name, path, search, &elf, out, err);
}

bool tw_image_open_bytes(const char *name, const void *bytes, size_t len, struct tw_image **out,
			 struct tw_error *err)
{
	struct tw_elf elf = { 0 };
	return (len == 0 || tw_elf_open_bytes(bytes, len, &elf, err)) &&
	       create(name, NULL, NULL, &elf, out, err);
}

bool tw_image_open_code(const char *name, const struct tw_raw_code *code, struct tw_image **out,
			struct tw_error *err)
{
	struct tw_elf elf = { .bytes = code->bytes, .len = code->size };
	if (!create(name, NULL, NULL, &elf, out, err))
		return false;
	struct tw_image *image = *out;
	image->raw = *code;
	tw_vec_each(segment, &image->segments)
		segment->address = code->address;
	tw_vec_each(segment, &image->code)
		segment->address = code->address;
	tw_vec_each(region, &image->regions) {
		region->start += code->address;
		region->end += code->address;
	}
	return true;
}

bool tw_image_open_kernel(const char *name, const struct tw_kernel_code *code,
			  struct tw_image **out, struct tw_error *err)
{
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	if (!create(name, NULL, NULL, &(struct tw_elf){ 0 }, &image, err))
		return false;
	image->elf = (struct tw_elf){ .bytes = code->bytes, .len = code->len };
	image->kernel = *code;
	image->segments.len = image->code.len = 0;
	for (size_t i = 0; i < code->segment_count; i++) {
		struct tw_segment segment = code->segments[i];
		if (!tw_vec_push(&image->segments, segment) ||
		    !tw_vec_push(&image->code, segment) ||
		    !add_region(image, segment.address, segment.size, ""))
			return tw_fail_memory(err);
	}
	*out = tw_take(image);
	return true;
}

void tw_image_close(struct tw_image **image)
{
	struct tw_image *self = tw_take(*image);
	if (!self)
		return;
	for (size_t i = TW_LAZY_KINDS; i-- > 0;) {
		if (self->tables[i].data)
			self->tables[i].destroy(self->tables[i].data);
		free(self->tables[i].data);
	}
	tw_vec_each(text, &self->texts)
		free(*text);
	tw_vec_free(&self->texts);
	tw_vec_free(&self->segments);
	tw_vec_free(&self->code);
	tw_vec_free(&self->regions);
	tw_elf_close(&self->elf);
	pthread_mutex_destroy(&self->lock);
	free(self->name);
	free(self->path);
	free(self);
}

const char *tw_image_name(const struct tw_image *image)
{
	return image->name;
}

const uint8_t *tw_image_bytes(const struct tw_image *image, size_t *len)
{
	*len = image->elf.len;
	return image->elf.bytes;
}

struct tw_build_id tw_image_build_id(const struct tw_image *image)
{
	return image->build_id;
}

bool tw_image_is_32bit(const struct tw_image *image)
{
	return image->is_32bit;
}

bool tw_image_is_library(const struct tw_image *image)
{
	return image->is_library;
}

uint64_t tw_image_entry(const struct tw_image *image)
{
	return image->entry;
}

bool tw_image_has_code(const struct tw_image *image)
{
	return image->code.len > 0;
}

const struct tw_segment *tw_image_segments(const struct tw_image *image, size_t *count)
{
	*count = image->code.len;
	return image->code.items;
}

const struct tw_segment *tw_image_load_segments(const struct tw_image *image, size_t *count)
{
	*count = image->segments.len;
	return image->segments.items;
}
