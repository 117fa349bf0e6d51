/* replay.c: runs a fuzz target without libFuzzer.
 *
 *     TARGET [--corrupt N] FILE...
 *
 * Each file is given as it is, and then N corruptions of them in all, the same ones on every run.
 * It prints how many inputs it gave. A corruption that fails is left in the file "last-input". */
#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/vec.h"
#include "tests/fuzz/harness.h"
#include "tests/support/unit.h"

#define LAST_INPUT "last-input"
#define HANG_SECONDS 60

static size_t below(uint64_t *seed, size_t bound)
{
	return tw_test_random(seed) % bound;
}

static void damage(struct tw_buffer *bytes, uint64_t *seed)
{
	static const uint64_t extremes[] = { 0, 1, INT32_MAX, UINT32_MAX, INT64_MAX, UINT64_MAX };
	size_t at = below(seed, bytes->len), left = bytes->len - at;
	size_t run = 1 + below(seed, TW_MIN(left, 64));
	uint8_t *place = bytes->data + at;
	switch (below(seed, 5)) {
	case 0:
		*place ^= 1 << below(seed, 8);
		break;
	case 1:
		for (size_t i = 0; i < run; i++)
			place[i] = tw_test_random(seed);
		break;
	case 2:
		memcpy(place - at % 4, &extremes[below(seed, TW_COUNT(extremes))], TW_MIN(left, 8));
		break;
	case 3:
		memmove(place, bytes->data + below(seed, bytes->len - run + 1), run);
		break;
	default:
		memmove(place, place + run, left - run);
		bytes->len -= run;
	}
}

// A quarter are truncations.
static void corrupt(struct tw_buffer *bytes, uint64_t seed)
{
	if (!below(&seed, 4))
		bytes->len = below(&seed, bytes->len);
	else
		for (size_t times = 1 + below(&seed, 3); times && bytes->len; times--)
			damage(bytes, &seed);
	// This byte picks the command.
	if (bytes->len)
		bytes->data[bytes->len - 1] = tw_test_random(&seed);
}

static void keep_last_input(const struct tw_buffer *bytes)
{
	FILE *file = fopen(LAST_INPUT, "we");
	tw_fuzz_require(file && fwrite(bytes->data, 1, bytes->len, file) == bytes->len);
	tw_fuzz_require(!fclose(file));
}

// A seed of 0 gives the file as it is.
static void replay(const char *path, uint64_t seed)
{
	tw_cleanup(tw_file_unmap) struct tw_mapped file = { 0 };
	tw_cleanup(tw_buffer_free) struct tw_buffer bytes = { 0 };
	struct tw_error err;
	if (!tw_file_map(path, SIZE_MAX, &file, &err))
		tw_fuzz_fail(err.cause);
	tw_buffer_add(&bytes, file.data, file.len);
	if (seed && bytes.len) {
		corrupt(&bytes, seed);
		keep_last_input(&bytes);
	}
	alarm(HANG_SECONDS);
	LLVMFuzzerTestOneInput(bytes.data, bytes.len);
}

int main(int argc, char **argv)
{
	bool corrupting = argc > 3 && !strcmp(argv[1], "--corrupt");
	size_t corruptions = corrupting ? strtoul(argv[2], NULL, 10) : 0;
	size_t first = corrupting ? 3 : 1, files = argc - first;
	for (size_t i = 0; files && i < files + corruptions; i++)
		replay(argv[first + i % files], i < files ? 0 : i);
	if (corrupting)
		unlink(LAST_INPUT);
	dprintf(STDOUT_FILENO, "%zu\n", files + corruptions);
	return 0;
}
