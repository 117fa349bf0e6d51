/* deflate.c: zlib compresses some KiB of made-up text, and expands it again. */
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

enum { MAX_BYTES = 1 << 20 };

static unsigned char text[MAX_BYTES], packed[2 * MAX_BYTES];

int main(int argc, char **argv)
{
	unsigned long left = argc > 1 ? strtoul(argv[1], NULL, 10) << 10 : 0, total = 0;
	unsigned long piece = left < MAX_BYTES ? left : MAX_BYTES, state = 1;
	for (unsigned long i = 0; i < piece; i++) {
		state = state * 6364136223846793005 + 1;
		text[i] = i > 64 && state >> 61 ? text[i - 1 - (i >> 4) % 61]
						: 'a' + (state >> 40) % 26;
	}
	for (; left && left >= piece; left -= piece) {
		uLongf packed_len = sizeof(packed), len = piece;
		if (compress(packed, &packed_len, text, piece) != Z_OK ||
		    uncompress(text, &len, packed, packed_len) != Z_OK)
			return 1;
		total += packed_len;
	}
	return printf("%lu\n", total) < 0;
}
