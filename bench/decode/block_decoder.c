/* block_decoder.c: the baseline for the decode benchmarks. It runs libipt's block decoder with a
 * section cache, and asks for the time at each block.
 *
 * Usage: block_decoder RECORDING [FILE OFFSET SIZE ADDRESS]...
 * Prints the instruction count, the error count and the last timestamp. */
#include "base/cleanup.h"
#include "recording/reader/recording.h"

#include <intel-pt.h>
#include <inttypes.h>

struct totals {
	uint64_t instructions, errors, time;
};

static int decode_blocks(struct pt_block_decoder *decoder, int status, struct totals *totals)
{
	while (status >= 0) {
		if (status & pts_event_pending) {
			struct pt_event event;
			status = pt_blk_event(decoder, &event, sizeof(event));
			continue;
		}
		struct pt_block block = { .ninsn = 0 };
		status = pt_blk_next(decoder, &block, sizeof(block));
		totals->instructions += block.ninsn;
		pt_blk_time(decoder, &totals->time, NULL, NULL);
	}
	return status;
}

static void decode(const struct tw_pt_setup *setup, const struct tw_piece *piece,
		   struct pt_image *image, struct totals *totals)
{
	struct pt_config config;
	pt_config_init(&config);
	config.begin = (uint8_t *)piece->data;
	config.end = config.begin + piece->len;
	config.mtc_freq = setup->mtc_period;
	config.nom_freq = setup->nonturbo_ratio;
	config.cpuid_0x15_ebx = setup->tsc_ratio_n;
	config.cpuid_0x15_eax = setup->tsc_ratio_d;
	struct pt_block_decoder *decoder = pt_blk_alloc_decoder(&config);
	pt_blk_set_image(decoder, image);
	for (int status; (status = pt_blk_sync_forward(decoder)) >= 0; totals->errors++)
		if (decode_blocks(decoder, status, totals) == -pte_eos)
			break;
	pt_blk_free_decoder(decoder);
}

int main(int argc, char **argv)
{
	static const struct tw_search search = { 0 };
	struct tw_error err;
	tw_cleanup(tw_recording_close) struct tw_recording *recording = NULL;
	if (argc % 4 != 2)
		return 2;
	if (!tw_recording_open(argv[1], &search, &recording, &err)) {
		tw_error_print(stderr, &err);
		return 1;
	}
	struct pt_image_section_cache *cache = pt_iscache_alloc(NULL);
	struct pt_image *image = pt_image_alloc(NULL);
	pt_iscache_set_limit(cache, UINT64_MAX);
	for (char **word = argv + 2; *word; word += 4) {
		int section =
			pt_iscache_add_file(cache, word[0], strtoull(word[1], NULL, 0),
					    strtoull(word[2], NULL, 0), strtoull(word[3], NULL, 0));
		pt_image_add_cached(image, cache, section, NULL);
	}
	struct totals totals = { 0 };
	tw_vec_each(stream, &recording->streams)
		tw_vec_each(piece, &stream->pieces)
			decode(&recording->setup.pt, piece, image, &totals);
	printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", totals.instructions, totals.errors,
	       totals.time);
	pt_image_free(image);
	pt_iscache_free(cache);
	return 0;
}
