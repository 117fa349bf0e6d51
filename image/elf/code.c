#include "image/elf/code.h"

#include "base/page.h"
#include "image/elf/state.h"

// How well a segment explains an executable mapping of `offset`; higher is better. lld packs
// segments, so one page of the file can belong to several, each at its own address.
static int match_score(const struct tw_segment *segment, uint64_t offset)
{
	uint64_t first_page = tw_page_down(segment->offset);
	if (offset >= segment->offset + segment->size)
		return 0;
	if (offset < first_page)
		return segment->executable ? 2 : 0;
	if (!segment->executable)
		return 1;
	return offset == first_page || offset == segment->offset ? 4 : 3;
}

uint64_t tw_image_bias(const struct tw_image *image, uint64_t start, uint64_t offset)
{
	if (image->kernel.bytes)
		return 0;
	uint64_t shift = 0; // from offsets to addresses
	int best = -1;
	tw_vec_each(segment, &image->segments) {
		if (match_score(segment, offset) > best) {
			best = match_score(segment, offset);
			shift = segment->address - segment->offset;
		}
	}
	return start - offset - shift;
}

const uint8_t *tw_image_code(const struct tw_image *image, uint64_t address, size_t *len)
{
	struct tw_cursor code = tw_image_cursor(image, address);
	*len = code.len;
	return code.data;
}

bool tw_image_is_go(const struct tw_image *image)
{
	return image->is_go;
}

bool tw_image_is_kernel(const struct tw_image *image)
{
	return image->code.len && tw_is_kernel_address(image->code.items[0].address);
}

bool tw_image_is_generated(const struct tw_image *image)
{
	return image->raw.size;
}

bool tw_image_instruction(const struct tw_image *image, uint64_t address,
			  struct tw_instruction *out)
{
	struct tw_cursor code = tw_image_cursor(image, address);
	return code.data &&
	       tw_instruction_decode(code.data, code.len, address, image->is_32bit ? 32 : 64, out);
}
