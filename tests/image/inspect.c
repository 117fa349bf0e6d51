/* inspect.c: prints what image/ makes of a file, for the tests to compare with other tools.
 *
 *     inspect [-I PATH]... FILE symbols|pads|all
 *     inspect [-I PATH]... FILE match|inlined FUNC
 *     inspect [-I PATH]... FILE short WIDTH
 *     inspect [-I PATH]... FILE line FILE LINE
 *     inspect [-I PATH]... FILE bias START OFFSET
 *     inspect [-I PATH]... FILE at < ADDRESSES
 */
#include "base/cleanup.h"
#include "image/dwarf/source.h"
#include "image/elf/unwind.h"
#include "image/image.h"
#include "image/symbols/short_names.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

static void print_symbols(struct tw_image *image, const char *func)
{
	static const char *const kinds[] = { "function", "cold", "plt", "stub" };
	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	for (uint32_t i = 0; i < count; i++) {
		const struct tw_symbol *symbol = &symbols[i];
		if (!func || tw_image_symbol_matches(image, i, func))
			printf("%" PRIu64 "\t%" PRIu64 "\t%" PRIu32 "\t%" PRIu64 "\t%s%s%s%s\t%s\n",
			       symbol->address, symbol->size, symbol->padding,
			       symbols[symbol->owner].address, kinds[symbol->kind],
			       symbol->unnamed ? " unnamed" : "", symbol->guessed ? " guessed" : "",
			       symbol->resolver ? " resolver" : "", tw_image_symbol_name(image, i));
	}
}

// Each function's full name, its short one, and whether that selects it.
static void print_short_names(struct tw_image *image, size_t width)
{
	tw_cleanup(tw_short_names_destroy) struct tw_short_names *names =
		tw_short_names_create(NULL, NULL);
	tw_short_names_add_image(names, image);
	uint32_t count;
	tw_image_symbols(image, &count);
	for (uint32_t i = 0; i < count; i++) {
		const char *full = tw_image_symbol_name(image, i);
		const char *name = tw_short_name_within(names, full, width);
		printf("%s\t%s\t%d\n", full, name, tw_image_symbol_matches(image, i, name));
	}
}

static void print_addresses(const uint64_t *addresses, size_t count)
{
	for (size_t i = 0; i < count; i++)
		printf("%" PRIu64 "\n", addresses[i]);
}

static void print_place(struct tw_image *image, uint64_t address, FILE *out)
{
	struct tw_instruction insn = { 0 };
	tw_image_instruction(image, address, &insn);
	struct tw_line line = { "", 0 };
	tw_image_line_at(image, address, &line);
	fprintf(out, "%u\t%u\t%" PRIu64 "\t%" PRId64 "\t%" PRIu64 "\t%d\t%s:%" PRIu32, insn.len,
		insn.kind, insn.target, tw_image_frame_size(image, address),
		tw_image_landing_pad_for(image, address), tw_image_is_signal_return(image, address),
		line.file, line.line);
	uint64_t end;
	for (const struct tw_inlined *copy = tw_image_inlined_at(image, address, &end); copy;
	     copy = copy->parent)
		fprintf(out, "\t%s\t%s:%" PRIu32, copy->name, copy->called_from.file,
			copy->called_from.line);
	fputc('\n', out);
}

// Asks for everything, and returns the answers as text.
static void *ask_all(void *image)
{
	char *text = NULL;
	size_t len;
	FILE *out = open_memstream(&text, &len);
	tw_cleanup(tw_vec_free) tw_addresses found = { 0 };
	struct tw_error err;
	if (!tw_image_find_inlined(image, "square", &found, &err) ||
	    !tw_image_find_line(image, "names.c", 33, &found, &err) ||
	    tw_image_function_in_slot(image, UINT64_MAX))
		abort();
	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	for (uint32_t i = 0; out && i < count; i++) {
		uint64_t last = symbols[i].address + symbols[i].size - 1;
		if (tw_image_symbol_at(image, last) != i || symbols[i].owner >= count)
			abort();
		fprintf(out, "%s %d %d\n", tw_image_symbol_name(image, i),
			tw_image_symbol_matches(image, i, "a::main"),
			tw_image_is_landing_pad(image, last));
		print_place(image, symbols[i].address + symbols[i].size / 2, out);
	}
	if (out)
		fclose(out);
	return text;
}

// Threads that race to read an image first must all get the same answers.
static bool answers_agree(struct tw_image *image)
{
	pthread_t threads[2];
	for (size_t i = 0; i < TW_COUNT(threads); i++)
		if (pthread_create(&threads[i], NULL, ask_all, image) != 0)
			abort();
	tw_cleanup(tw_free) char *mine = ask_all(image);
	bool same = true;
	for (size_t i = 0; i < TW_COUNT(threads); i++) {
		tw_cleanup(tw_free) void *theirs = NULL;
		pthread_join(threads[i], &theirs);
		same = same && mine && theirs && strcmp(mine, theirs) == 0;
	}
	return same;
}

static bool answer(struct tw_image *image, const char *what, char **words, struct tw_error *err)
{
	tw_cleanup(tw_vec_free) tw_addresses found = { 0 };
	bool ok = true;
	if (strcmp(what, "symbols") == 0 || strcmp(what, "match") == 0) {
		print_symbols(image, words[0]);
	} else if (strcmp(what, "short") == 0) {
		print_short_names(image, strtoul(words[0], NULL, 0));
	} else if (strcmp(what, "pads") == 0) {
		size_t count;
		const uint64_t *pads = tw_image_landing_pads(image, &count);
		print_addresses(pads, count);
	} else if (strcmp(what, "bias") == 0) {
		printf("%" PRIu64 "\n", tw_image_bias(image, strtoull(words[0], NULL, 0),
						      strtoull(words[1], NULL, 0)));
	} else if (strcmp(what, "at") == 0) {
		tw_image_note_no_debug_info(image);
		for (char text[32]; fgets(text, sizeof(text), stdin);)
			print_place(image, strtoull(text, NULL, 0), stdout);
	} else if (strcmp(what, "inlined") == 0) {
		ok = tw_image_find_inlined(image, words[0], &found, err);
	} else if (strcmp(what, "line") == 0) {
		ok = tw_image_find_line(image, words[0], strtoul(words[1], NULL, 0), &found, err);
	} else {
		ok = answers_agree(image) || tw_fail(err, TW_BAD_INPUT, "", "threads disagree");
	}
	print_addresses(found.items, found.len);
	return ok;
}

int main(int argc, char **argv)
{
	const char *paths[8];
	struct tw_search search = { .paths = paths, .notes = stderr };
	for (argc--, argv++; argc > 2 && strcmp(*argv, "-I") == 0 && search.count < TW_COUNT(paths);
	     argc -= 2, argv += 2)
		paths[search.count++] = argv[1];
	if (argc < 2)
		return 2;
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	struct tw_error err;
	if (tw_image_open(argv[0], argv[0], &search, &image, &err) &&
	    answer(image, argv[1], argv + 2, &err))
		return 0;
	tw_error_print(stderr, &err);
	return 1;
}
