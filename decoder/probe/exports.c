#include "decoder/probe/exports.h"

#include "base/cleanup.h"
#include "image/elf/elf_file.h"

#include <string.h>

// In a versym: not the default version, so new programs do not link to it.
#define HIDDEN_VERSION 0x8000

static bool add_export(struct tw_exports *exports, const char *name,
		       struct tw_exported_function export)
{
	uint64_t *place = tw_map_insert(&exports->by_name, tw_hash_bytes(name, strlen(name)));
	if (place && *place) {
		exports->list.items[*place - 1].image = NULL;
		return true;
	}
	if (!place || !tw_vec_push(&exports->list, export))
		return false;
	*place = exports->list.len;
	return true;
}

static bool read_image(struct tw_exports *exports, struct tw_image *image)
{
	size_t len;
	const uint8_t *bytes = tw_image_bytes(image, &len);
	tw_cleanup(tw_elf_close) struct tw_elf elf = tw_elf_borrow(bytes, len);
	struct tw_section section;
	if (!tw_elf_section_of_type(&elf, SHT_DYNSYM, &section))
		return true;
	struct tw_elf_symbols symbols = tw_elf_symbols(&elf, section.handle);
	Elf_Data *versions = tw_elf_section_of_type(&elf, SHT_GNU_versym, &section)
				     ? elf_getdata(section.handle, NULL)
				     : NULL;
	for (size_t i = 0; i < symbols.count; i++) {
		GElf_Sym symbol;
		GElf_Versym version;
		const char *name = tw_elf_symbol(&symbols, i, &symbol);
		if (!name || symbol.st_shndx == SHN_UNDEF ||
		    (gelf_getversym(versions, (int)i, &version) && version & HIDDEN_VERSION))
			continue;
		bool is_ifunc = GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC;
		if (!add_export(
			    exports, name,
			    (struct tw_exported_function){ image, is_ifunc ? 0 : symbol.st_value }))
			return false;
	}
	return true;
}

bool tw_exports_find(struct tw_exports *exports, const struct tw_recording *recording,
		     const char *name, struct tw_exported_function *out)
{
	for (size_t i = 0; !exports->read && i < recording->objects.len; i++) {
		struct tw_object *object = recording->objects.items[i];
		// Programs never link to the vDSO; the C library calls it for them.
		struct tw_image *image =
			object->anonymous || *object->name == '[' ? NULL : object->load(object);
		if (image && !read_image(exports, image))
			return false;
	}
	exports->read = true;
	const uint64_t *place = tw_map_find(&exports->by_name, tw_hash_bytes(name, strlen(name)));
	*out = place && *place ? exports->list.items[*place - 1]
			       : (struct tw_exported_function){ 0 };
	return true;
}

void tw_exports_free(struct tw_exports *exports)
{
	tw_vec_free(&exports->list);
	tw_map_free(&exports->by_name);
	exports->read = false;
}
