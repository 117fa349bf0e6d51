#include "image/elf/state.h"

void tw_image_read_table(struct tw_image *image, const struct tw_lazy_reader *reader)
{
	tw_image_guard(image);
	struct tw_lazy_table *table = &image->tables[reader->kind];
	if (atomic_load_explicit(&table->ready, memory_order_relaxed))
		return;
	table->data = calloc(1, reader->size);
	table->destroy = reader->destroy;
	if (table->data)
		reader->read(image, table->data);
	atomic_store_explicit(&table->ready, true, memory_order_release);
}

const char *tw_image_own_string(struct tw_image *image, char *text)
{
	tw_image_guard(image);
	if (text && tw_vec_push(&image->texts, text))
		return text;
	free(text);
	return "?";
}

struct tw_cursor tw_image_cursor(const struct tw_image *image, uint64_t address)
{
	const struct tw_segment *segment = tw_vec_at_or_before(&image->segments, address);
	if (!segment || address - segment->address >= segment->size)
		return tw_cursor_over(NULL, 0);
	uint64_t skipped = address - segment->address;
	return tw_cursor_over(image->elf.bytes + segment->offset + skipped,
			      segment->size - skipped);
}

const struct tw_code_region *tw_image_region_at(const struct tw_image *image, uint64_t address)
{
	const struct tw_code_region *region = tw_vec_at_or_before(&image->regions, address);
	return region && address < region->end ? region : NULL;
}
