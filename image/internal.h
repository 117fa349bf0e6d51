/* internal.h: what an image holds, shared by the files of image/ and by no others.
 *
 * Invariant: once it is open, libelf and libdw are called only under the image's lock. A part that
 * is read on first use never changes after its flag is set, so lookups in it take no lock. When
 * memory runs out or the file is damaged, a part holds what could be read. */
#pragma once

#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/vec.h"
#include "image/dwarf/source.h"
#include "image/elf/elf_file.h"

#include <pthread.h>
#include <stdatomic.h>

// Code of one kind that lies together: a section or, where the file has none, a segment.
struct tw_region {
	uint64_t start, end;
	const char *name;
	enum tw_symbol_kind kind;
};

// What is read on first use. The file that reads a part defines it, and frees it.
struct tw_part {
	void *data;
	void (*destroy)(void *data);
	atomic_bool ready;
};

// A part may refer to those before it.
enum tw_part_kind {
	TW_PART_DEBUG_FILE,
	TW_PART_FRAMES,
	TW_PART_LANDING_PADS,
	TW_PART_SYMBOLS,
	TW_PART_GOT,
	TW_PART_DWARF,
	TW_PARTS,
};

struct tw_image {
	char *name;
	char *path; // null for an image made of bytes
	const struct tw_search *search;
	struct tw_elf elf;
	struct tw_build_id build_id;
	uint64_t entry;
	uint64_t frame_index; // the address of .eh_frame_hdr, or 0
	bool is_32bit, is_library;
	TW_VEC(struct tw_segment) segments; // by address
	TW_VEC(struct tw_segment) code;     // the executable ones; none if one is cut off
	TW_VEC(struct tw_region) regions;   // by address, never overlapping
	pthread_mutex_t lock;               // recursive
	struct tw_part parts[TW_PARTS];
	TW_VEC(char *) texts;
	atomic_flag noted; // that symbols or debug info are missing
};

static inline struct tw_image *tw_image_lock(struct tw_image *image)
{
	pthread_mutex_lock(&image->lock);
	return image;
}

static inline void tw_image_unlock(struct tw_image **image)
{
	pthread_mutex_unlock(&(*image)->lock);
}

// Holds the lock to the end of the scope.
#define tw_image_guard(image) \
	tw_cleanup(tw_image_unlock) __attribute__((unused)) struct tw_image *guarded_ = \
		tw_image_lock(image)

struct tw_part_reader {
	enum tw_part_kind kind;
	size_t size;
	void (*read)(struct tw_image *image, void *zeroed); // runs under the lock
	void (*destroy)(void *data);                        // frees what the part holds
};

void tw_image_read_part(struct tw_image *image, const struct tw_part_reader *reader);

// Null only if there was no memory for it.
static inline void *tw_image_part(struct tw_image *image, const struct tw_part_reader *reader)
{
	struct tw_part *part = &image->parts[reader->kind];
	if (!atomic_load_explicit(&part->ready, memory_order_acquire))
		tw_image_read_part(image, reader);
	return part->data;
}

// Text that lasts as long as the image; "?" when memory runs out. The first takes over `text`.
const char *tw_image_keep(struct tw_image *image, char *text);
tw_printf(2) const char *tw_image_format(struct tw_image *image, const char *format, ...);

FILE *tw_image_notes(const struct tw_image *image);
const struct tw_region *tw_image_region_at(const struct tw_image *image, uint64_t address);
// Over the bytes from an address to the end of its segment; empty if there are none.
struct tw_cursor tw_image_cursor(const struct tw_image *image, uint64_t address);

static inline unsigned tw_image_word_size(const struct tw_image *image)
{
	return image->is_32bit ? 4 : 8;
}

// Most tables here are arrays of structures that begin with an address, and are sorted by it.
void tw_sort_by_address(void *items, size_t len, size_t size);
#define tw_vec_sort_by_address(vec) \
	tw_sort_by_address((vec)->items, (vec)->len, tw_vec_item_size(vec))

void tw_sort_unique(tw_addresses *addresses);

// How many items begin at or before an address.
static inline size_t tw_count_up_to(const void *items, size_t len, size_t size, uint64_t address)
{
	size_t low = 0;
	while (low < len) {
		size_t middle = low + (len - low) / 2;
		if (*(const uint64_t *)((const char *)items + middle * size) <= address)
			low = middle + 1;
		else
			len = middle;
	}
	return low;
}

#define tw_vec_count_up_to(vec, address) \
	tw_count_up_to((vec)->items, (vec)->len, tw_vec_item_size(vec), address)

// The last item that begins at or before an address, or null.
#define tw_vec_at_or_before(vec, address) \
	({ \
		size_t count_ = tw_vec_count_up_to(vec, address); \
		count_ ? &(vec)->items[count_ - 1] : NULL; \
	})
