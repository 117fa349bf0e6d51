/* import.c: `tickwise import`, which makes a recording of a bare trace. */
#include "recording/writer/import.h"
#include "base/cleanup.h"
#include "cli/verb.h"
#include "output/commands/query.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define UNSET UINT64_MAX

struct import_settings {
	const char *raw, *output, *cpu, *tsc_ratio;
	tw_texts images;
	uint64_t mtc_period, nonturbo_ratio, tsc_hz;
	bool noretcomp;
};

typedef TW_VEC(struct tw_import_image) image_list;

static void free_images(image_list *images)
{
	tw_vec_each(image, images)
		free((char *)image->path);
	tw_vec_free(images);
}

// Reads text that is nothing but `count` numbers, decimal or 0x, with a separator between them.
static bool parse_numbers(const char *text, char separator, uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char *end;
		errno = 0;
		numbers[i] = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
		if (!isdigit((unsigned char)*text) || errno ||
		    *end != (i + 1 < count ? separator : 0))
			return false;
		text = end + 1;
	}
	return true;
}

// If `text` ends in `count` numbers, each after a `separator`, returns the first separator.
static const char *parse_suffix(const char *text, char separator, uint64_t *numbers, size_t count)
{
	for (const char *at = text; (at = strchr(at, separator)); at++)
		if (parse_numbers(at + 1, separator, numbers, count))
			return at;
	return NULL;
}

static bool parse_image(const char *text, image_list *images, struct tw_error *err)
{
	struct tw_import_image image = { 0 };
	uint64_t part[3];
	// A file's own name may hold either separator.
	bool is_file = !access(text, F_OK);
	const char *end = is_file ? NULL : parse_suffix(text, ':', part, 3);
	if (end)
		image = (struct tw_import_image){ NULL, 0, part[0], part[1], part[2] };
	else if (!is_file && (end = parse_suffix(text, '@', part, 1)))
		image.bias = part[0];
	if (end ? *end == ':' && !image.size : !is_file && strpbrk(basename(text), ":@"))
		return tw_fail(err, TW_USAGE,
			       "write ELF, ELF@BIAS or FILE:OFFSET:SIZE:ADDRESS, with 0x before a "
			       "hexadecimal number",
			       "--image %s is neither a file nor a place in memory", text);
	char *path = strndup(text, end ? (size_t)(end - text) : strlen(text));
	image.path = path;
	if (path && tw_vec_push(images, image))
		return true;
	free(path);
	return tw_fail_memory(err);
}

static bool parse_cpu(const char *text, struct tw_pt_setup *pt, struct tw_error *err)
{
	uint64_t cpu[3] = { 0 };
	if (!(parse_numbers(text, '/', cpu, 3) || parse_numbers(text, '/', cpu, 2)) ||
	    cpu[0] > UINT16_MAX || cpu[1] > UINT8_MAX || cpu[2] > UINT8_MAX)
		return tw_fail(err, TW_USAGE, "write FAMILY/MODEL/STEPPING, such as 6/85/4",
			       "--cpu %s names no CPU", text);
	pt->family = cpu[0];
	pt->model = cpu[1];
	pt->stepping = cpu[2];
	return true;
}

static bool parse_ratio(const char *text, struct tw_pt_setup *pt, struct tw_error *err)
{
	uint64_t ratio[2];
	if (!(parse_numbers(text, '/', ratio, 2) || parse_numbers(text, ':', ratio, 2)) ||
	    !ratio[0] || !ratio[1] || ratio[0] > UINT32_MAX || ratio[1] > UINT32_MAX)
		return tw_fail(err, TW_USAGE, "write TSC ticks to crystal ticks, such as 308/2",
			       "--tsc-ratio %s is no ratio", text);
	pt->tsc_ratio_n = ratio[0];
	pt->tsc_ratio_d = ratio[1];
	return true;
}

static bool parse_clock(const struct import_settings *settings, struct tw_import *import,
			struct tw_error *err)
{
	import->has_mtc_period = settings->mtc_period != UNSET;
	if (import->has_mtc_period && settings->mtc_period > 15)
		return tw_fail(err, TW_USAGE, "give the value of the MTCFreq field, from 0 to 15",
			       "--mtc-period is too large");
	if (settings->nonturbo_ratio > UINT8_MAX)
		return tw_fail(err, TW_USAGE, "give the base frequency in units of 100 MHz",
			       "--nonturbo-ratio is too large");
	if (settings->tsc_hz && (settings->tsc_hz < 1000000 || settings->tsc_hz > 1000000000000))
		return tw_fail(err, TW_USAGE, "give it in hertz, such as 3696000000",
			       "no TSC ticks at the rate of this --tsc-hz");
	import->pt.mtc_period = import->has_mtc_period ? settings->mtc_period : 0;
	import->pt.nonturbo_ratio = settings->nonturbo_ratio;
	import->tsc_hz = settings->tsc_hz;
	return (!settings->cpu || parse_cpu(settings->cpu, &import->pt, err)) &&
	       (!settings->tsc_ratio || parse_ratio(settings->tsc_ratio, &import->pt, err));
}

static bool import_trace(const struct import_settings *settings, struct tw_error *err)
{
	if (!settings->raw)
		return tw_fail(err, TW_USAGE, "name the trace with --raw PT.BIN",
			       "there is nothing to import");
	tw_cleanup(free_images) image_list images = { 0 };
	tw_vec_each(text, &settings->images)
		if (!parse_image(*text, &images, err))
			return false;
	struct tw_import import = { settings->raw, images.items, images.len, { 0 }, false, 0 };
	import.pt.noretcomp = settings->noretcomp;
	if (!parse_clock(settings, &import, err) ||
	    !tw_import(&import, settings->output, stderr, err))
		return false;
	if (!images.len)
		tw_note(stderr, "without an --image, no branch of the trace can be decoded");
	return true;
}

static int run(void *settings, const struct tw_arguments *arguments, struct tw_error *err)
{
	(void)arguments;
	return import_trace(settings, err) ? TW_EXIT_OK : tw_exit_for(err);
}

#define FIELD(name) offsetof(struct import_settings, name)

static const struct tw_option options[] = {
	{ "raw", "FILE", TW_OPTION_TEXT, FIELD(raw), "The trace, as the CPU wrote it", 0 },
	{ "image", "PATH", TW_OPTION_TEXTS, FIELD(images),
	  "Code that ran: ELF, ELF@BIAS if it was loaded that much higher, or "
	  "FILE:OFFSET:SIZE:ADDRESS. Repeatable",
	  0 },
	{ "cpu", "F/M/S", TW_OPTION_TEXT, FIELD(cpu),
	  "The CPU's family, model and stepping, for its errata", 0 },
	{ "mtc-period", "N", TW_OPTION_COUNT, FIELD(mtc_period),
	  "An MTC packet came every 2^N crystal ticks", 0 },
	{ "tsc-ratio", "N/D", TW_OPTION_TEXT, FIELD(tsc_ratio),
	  "TSC ticks to crystal ticks, from CPUID leaf 0x15", 0 },
	{ "nonturbo-ratio", "N", TW_OPTION_COUNT, FIELD(nonturbo_ratio),
	  "The CPU's base frequency, in units of 100 MHz", 0 },
	{ "tsc-hz", "N", TW_OPTION_POSITIVE, FIELD(tsc_hz),
	  "The TSC's rate. Without it, durations are counted in instructions", 0 },
	{ "noretcomp", NULL, TW_OPTION_FLAG, FIELD(noretcomp),
	  "Return compression was off, so a return's TIP may be deferred", 0 },
	{ "output", "FILE", TW_OPTION_TEXT, FIELD(output),
	  "Where to write (default tickwise.data). An existing file becomes FILE.old", 'o' },
	{ 0 },
};

const struct tw_verb tw_verb_import = {
	.name = "import",
	.operands = "",
	.summary = "Make a recording of a bare Intel PT trace",
	.description =
		"A bare trace holds neither the code that ran nor the settings of its clock, so "
		"the options give them. The trace is taken to be of one thread. Its images "
		"are kept by build-id, as those of any recording are.",
	.example = "tickwise import --raw pt.bin --image hello --cpu 6/85/4 --mtc-period 3 "
		   "--tsc-ratio 308/2 --nonturbo-ratio 37 --tsc-hz 3696000000 -o hello.data",
	.groups = (const struct tw_option_group[]){ { "Options", options, 0 }, { 0 } },
	.settings_size = sizeof(struct import_settings),
	.defaults = &(const struct import_settings){ .output = TW_DEFAULT_RECORDING,
						     .mtc_period = UNSET },
	.run = run,
};
