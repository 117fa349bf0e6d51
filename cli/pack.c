/* pack.c: `tickwise pack`, which makes a bundle of a recording and its images. */
#include "base/cleanup.h"
#include "cli/reading.h"
#include "decoder/pt/verify.h"
#include "image/elf/debuginfod.h"
#include "recording/bundle/bundle.h"

#include <string.h>

struct pack_settings {
	const char *output, *vmlinux;
	tw_texts images;
	bool strict, debuginfod;
};

static bool pack(const struct pack_settings *settings, const char *path,
		 struct tw_bundle_counts *packed, struct tw_error *err)
{
	if (!settings->output)
		return tw_fail(err, TW_USAGE, "name it with -o, as in `-o slow.bundle`",
			       "the bundle has no name");
	if (!strcmp(settings->output, "-") && isatty(STDOUT_FILENO))
		return tw_fail(err, TW_USAGE, "give -o the name of a file, or redirect the output",
			       "a bundle cannot be shown on a terminal");
	tw_cleanup(tw_debuginfod_close) struct tw_debuginfod *servers = NULL;
	if (settings->debuginfod && !tw_debuginfod_open(stderr, &servers, err))
		return false;
	struct tw_search search = { settings->images.items, settings->images.len, stderr,
				    .debuginfod = servers, .vmlinux = settings->vmlinux };
	tw_cleanup(tw_recording_close) struct tw_recording *recording = NULL;
	return tw_recording_open(path, &search, &recording, err) &&
	       tw_verify_guessed_images(recording, &(struct tw_decode_options){ .notes = stderr },
					err) &&
	       tw_bundle_write(recording, settings->output, stderr, packed, err);
}

static const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

static int run(void *context, const struct tw_arguments *arguments, struct tw_error *err)
{
	const struct pack_settings *settings = context;
	const char *path = arguments->count ? arguments->operands[0] : TW_DEFAULT_RECORDING;
	struct tw_bundle_counts packed;
	if (!pack(settings, path, &packed, err))
		return tw_exit_for(err);
	tw_note(stderr, "packed %s with %zu image%s and %zu debug file%s into %s", path,
		packed.images, plural(packed.images), packed.debug_files,
		plural(packed.debug_files), settings->output);
	if (packed.missing)
		tw_note(stderr, "the bundle lacks %zu image%s; say where to look with --images",
			packed.missing, plural(packed.missing));
	return packed.missing && settings->strict ? TW_EXIT_CHECK : TW_EXIT_OK;
}

static const struct tw_option options[] = {
	{ "output", "OUT", TW_OPTION_TEXT, offsetof(struct pack_settings, output),
	  "Where to write the bundle", 'o' },
	TW_IMAGES_OPTION(struct pack_settings),
	TW_DEBUGINFOD_OPTION(struct pack_settings),
	TW_VMLINUX_OPTION(struct pack_settings),
	TW_OPTION_IN(struct pack_settings, "strict", NULL, FLAG, strict,
		     "Exit with status 3 if an image is missing"),
	{ 0 },
};

const struct tw_verb tw_verb_pack = {
	.name = "pack",
	.operands = "[FILE]",
	.summary = "Put a recording and its images into one file that opens anywhere",
	.description =
		"The bundle holds the recording, every program and library that it mapped, and "
		"their debug files, but no source files. Every command that reads a recording "
		"reads a bundle too. Mind that it holds your code, and the arguments of "
		"trigger calls.",
	.example = "tickwise pack -o slow.bundle\ntickwise calls slow.bundle",
	.max_operands = 1,
	.groups = (const struct tw_option_group[]){ { "Options", options, 0 }, { 0 } },
	.settings_size = sizeof(struct pack_settings),
	.run = run,
};
