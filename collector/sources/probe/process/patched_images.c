#include "collector/sources/probe/process/patched_images.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "base/page.h"

#include <elf.h>

// The first page of the stubs' file. Their code follows, at an address equal to its offset.
struct stub_headers {
	Elf64_Ehdr file;
	Elf64_Phdr segments[2];
	Elf64_Shdr sections[4];
	struct {
		Elf64_Nhdr header;
		char owner[4];
		uint8_t id[20];
	} note;
	struct stub_names {
		char none[1], code[16], note[19], names[10];
	} names;
};

static void make_id(uint8_t *id, size_t id_len, const struct tw_buffer *contents)
{
	uint64_t hash = tw_hash_bytes(contents->data, contents->len);
	for (size_t i = 0; i < id_len; i++) {
		hash = tw_hash_bytes(&hash, sizeof(hash));
		id[i] = hash;
	}
}

static void write_stub_file(const struct tw_buffer *code, struct tw_buffer *file)
{
	struct stub_headers h = {
		.note = { { sizeof("GNU"), sizeof(h.note.id), NT_GNU_BUILD_ID }, "GNU", { 0 } },
		.names = { "", ".tickwise.stubs", ".note.gnu.build-id", ".shstrtab" },
	};
	size_t note = offsetof(struct stub_headers, note),
	       names = offsetof(struct stub_headers, names);
	make_id(h.note.id, sizeof(h.note.id), code);
	h.file = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_DYN,
		.e_machine = EM_X86_64,
		.e_version = EV_CURRENT,
		.e_phoff = offsetof(struct stub_headers, segments),
		.e_shoff = offsetof(struct stub_headers, sections),
		.e_ehsize = sizeof(h.file),
		.e_phentsize = sizeof(*h.segments),
		.e_phnum = TW_COUNT(h.segments),
		.e_shentsize = sizeof(*h.sections),
		.e_shnum = TW_COUNT(h.sections),
		.e_shstrndx = 3,
	};
	h.segments[0] = (Elf64_Phdr){ PT_LOAD,       PF_R | PF_X, TW_PAGE_BYTES, TW_PAGE_BYTES,
				      TW_PAGE_BYTES, code->len,   code->len,     TW_PAGE_BYTES };
	h.segments[1] =
		(Elf64_Phdr){ PT_NOTE, PF_R, note, note, note, sizeof(h.note), sizeof(h.note), 4 };
	h.sections[1] = (Elf64_Shdr){ .sh_name = offsetof(struct stub_names, code),
				      .sh_type = SHT_PROGBITS,
				      .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
				      .sh_addr = TW_PAGE_BYTES,
				      .sh_offset = TW_PAGE_BYTES,
				      .sh_size = code->len };
	h.sections[2] = (Elf64_Shdr){ .sh_name = offsetof(struct stub_names, note),
				      .sh_type = SHT_NOTE,
				      .sh_offset = note,
				      .sh_size = sizeof(h.note),
				      .sh_addralign = 4 };
	h.sections[3] = (Elf64_Shdr){ .sh_name = offsetof(struct stub_names, names),
				      .sh_type = SHT_STRTAB,
				      .sh_offset = names,
				      .sh_size = sizeof(h.names) };
	tw_buffer_add(file, &h, sizeof(h));
	tw_buffer_align(file, TW_PAGE_BYTES);
	tw_buffer_add(file, code->data, code->len);
}

static void write_patched_file(const struct tw_module *module, const tw_patches *patches,
			       struct tw_buffer *file)
{
	size_t len, left;
	const uint8_t *original = tw_image_bytes(module->image, &len);
	tw_buffer_add(file, original, len);
	if (file->failed)
		return;
	tw_vec_each(patch, patches) {
		const uint8_t *code =
			tw_image_code(module->image, patch->address - module->bias, &left);
		memcpy(file->data + (code - original), patch->bytes, patch->len);
	}
	// A file with no build-id gets one from its contents when it is stored.
	struct tw_build_id id = tw_image_build_id(module->image);
	uint8_t *stored = id.len ? memmem(file->data, len, id.bytes, id.len) : NULL;
	if (stored)
		make_id(stored, id.len, file);
	tw_image_mark_copy(module->image, file);
}

// perf tells files apart by name, so each needs its own.
static bool write_image(struct tw_session *session, struct tw_stamp stamp, struct tw_mmap mmap,
			const char *suffix, const struct tw_buffer *file, struct tw_error *err)
{
	tw_cleanup(tw_buffer_free) struct tw_buffer name = { 0 };
	tw_buffer_format(&name, "%s%s", mmap.name, suffix);
	if (name.failed || file->failed)
		return tw_fail_memory(err);
	mmap.name = (char *)name.data;
	if (!tw_writer_keep_bytes(session->writer, mmap.name, file->data, file->len, &mmap.build_id,
				  err))
		return false;
	tw_writer_mmap(session->writer, stamp, &mmap);
	return true;
}

bool tw_patched_images_write(struct tw_session *session, const struct tw_task *task,
			     const struct tw_module *module, const struct tw_code_block *stubs,
			     const tw_patches *patches, uint64_t tsc, struct tw_error *err)
{
	tw_cleanup(tw_buffer_free) struct tw_buffer stub_file = { 0 }, patched_file = { 0 };
	write_stub_file(&stubs->bytes, &stub_file);
	write_patched_file(module, patches, &patched_file);
	struct tw_mmap stub_mmap = { .start = stubs->address,
				     .size = tw_page_up(stubs->bytes.len),
				     .offset = TW_PAGE_BYTES,
				     .name = module->name };
	struct tw_mmap patched_mmap = { .start = module->start,
					.size = module->end - module->start,
					.offset = module->offset,
					.name = module->name };
	struct tw_stamp stamp = { task->process->pid, task->tid, tw_session_time(session, tsc) };
	return write_image(session, stamp, stub_mmap, ".stubs", &stub_file, err) &&
	       write_image(session, stamp, patched_mmap, ".patched", &patched_file, err);
}
