/* state.h: the inside of a tw_image. Private to image/.
 *
 * Invariant: once an image is open, libelf and libdw are called only under its lock. A lazy table
 * never changes after `ready` is set, so lookups in it take no lock. When memory runs out or the
 * file is damaged, a table holds what could be read. */
#pragma once

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/sort.h"
#include "image/elf/elf_file.h"

#include <pthread.h>
#include <stdatomic.h>

// A code section or, in a file without sections, an executable segment.
struct tw_code_region {
	uint64_t start, end;
	const char *name;
	enum tw_symbol_kind kind;
};

// Data that is read on first use. Its type is private to the source file that reads it.
struct tw_lazy_table {
	void *data;
	void (*destroy)(void *data);
	atomic_bool ready;
};

// A table may point into earlier ones, so they are freed in reverse order.
enum tw_lazy_kind {
	TW_LAZY_DEBUG_FILE,
	TW_LAZY_MINI_DEBUG_INFO,
	TW_LAZY_FRAMES,
	TW_LAZY_LANDING_PADS,
	TW_LAZY_GO_TABLE,
	TW_LAZY_GO_SOURCE,
	TW_LAZY_SYMBOLS,
	TW_LAZY_GOT,
	TW_LAZY_DWARF,
	TW_LAZY_KINDS,
};

struct tw_image {
	char *name;
	char *path;                     // null for an image made of bytes
	const struct tw_search *search; // never null
	struct tw_elf elf;
	struct tw_raw_code raw;       // zero unless it is made of that
	struct tw_kernel_code kernel; // likewise
	struct tw_build_id build_id;
	uint64_t entry;
	uint64_t eh_frame_hdr; // the address of .eh_frame_hdr, or 0
	bool is_32bit, is_library, is_go;
	TW_VEC(struct tw_segment) segments;    // by address
	TW_VEC(struct tw_segment) code;        // the executable ones; none if one is cut off
	TW_VEC(struct tw_code_region) regions; // by address, never overlapping
	pthread_mutex_t lock;                  // recursive
	struct tw_lazy_table tables[TW_LAZY_KINDS];
	TW_VEC(char *) texts;
	atomic_flag noted; // the warning about missing symbols or debug info was printed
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

struct tw_lazy_reader {
	enum tw_lazy_kind kind;
	size_t size;
	void (*read)(struct tw_image *image, void *zeroed); // runs under the lock
	void (*destroy)(void *data);                        // frees what the table holds
};

void tw_image_read_table(struct tw_image *image, const struct tw_lazy_reader *reader);

// Null only if there was no memory for it.
static inline void *tw_image_table(struct tw_image *image, const struct tw_lazy_reader *reader)
{
	struct tw_lazy_table *table = &image->tables[reader->kind];
	if (!atomic_load_explicit(&table->ready, memory_order_acquire))
		tw_image_read_table(image, reader);
	return table->data;
}

// Takes ownership of `text`, which then lasts as long as the image. "?" if it is null, or when
// memory runs out.
const char *tw_image_own_string(struct tw_image *image, char *text);

const struct tw_code_region *tw_image_region_at(const struct tw_image *image, uint64_t address);
// A cursor from an address to the end of its segment; empty if the address is in none.
struct tw_cursor tw_image_cursor(const struct tw_image *image, uint64_t address);

static inline unsigned tw_image_word_size(const struct tw_image *image)
{
	return image->is_32bit ? 4 : 8;
}
