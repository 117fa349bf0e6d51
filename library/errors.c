#include "library/errors.h"

#include "base/vec.h"

#include <string.h>

// No options will ever be this large, so the caller has not set their size.
#define MAX_OPTIONS_BYTES 4096
#define UPGRADE "install a later release of libtickwise"

static enum tickwise_code public_code(enum tw_code code)
{
	switch (code) {
	case TW_USAGE:
		return TICKWISE_INVALID;
	case TW_NO_MEMORY:
		return TICKWISE_NO_MEMORY;
	case TW_BAD_INPUT:
	case TW_TRUNCATED:
		return TICKWISE_BAD_INPUT;
	case TW_LIMIT:
		return TICKWISE_LIMIT;
	case TW_NOT_FOUND:
		return TICKWISE_NOT_FOUND;
	case TW_UNAVAILABLE:
		return TICKWISE_UNAVAILABLE;
	default:
		return TICKWISE_SYSTEM;
	}
}

static const char *remedy_for_programs(const char *remedy)
{
	// The first entry whose words are in a remedy replaces it. The last ones catch the rest.
	static const struct {
		const char *words, *instead;
	} entries[] = {
		{ "unpack it", "unpack it, and open the recording with that folder in `images`" },
		{ "--images", "name the image files, their folder or a perf archive in `images`" },
		{ "--inline", "mark it noinline, or read the snapshots by setting `inlined`" },
		{ "noinline", "mark it noinline, or record with the source pt or step" },
		{ "--source", "record with the source pt or step" },
		{ "--call slowest", "choose the slowest call of a `function`" },
		{ "--until", "read a shorter time with `from` and `until`, or read the branches" },
		{ "--slowest",
		  "if it is still being recorded, read it after a snapshot is written" },
		{ "lists the threads", "the table of threads lists them" },
		{ "lists the functions", "the report lists the functions that ran" },
		{ "tickwise snapshots", "the table of snapshots lists them" },
		{ "lists the ids", "the table of calls lists the ids" },
		{ "check the path", "check the path" },
		{ "bare trace", "it looks like a bare trace, which must be imported first" },
		{ "-e intel_pt", "give a recording by tickwise, or one of Intel PT by perf" },
		{ "free some space", "free some space, or set TMPDIR to a folder on another disk" },
		{ " -", "" },
		{ "(-", "" },
		{ "'tickwise ", "" },
		{ "`tickwise ", "" },
	};
	// These hold names from the recording, which may look like anything.
	if (!strncmp(remedy, "did you mean", strlen("did you mean")))
		return remedy;
	for (size_t i = 0; i < TW_COUNT(entries); i++)
		if (strstr(remedy, entries[i].words))
			return entries[i].instead;
	return *remedy == '-' ? "" : remedy;
}

bool tw_export_error(const struct tw_error *err, struct tickwise_error *out)
{
	if (!out)
		return false;
	out->code = public_code(err->code);
	snprintf(out->cause, sizeof(out->cause), "%s", err->cause);
	snprintf(out->remedy, sizeof(out->remedy), "%s", remedy_for_programs(err->remedy));
	return false;
}

bool tw_import_options(const void *given, void *out, size_t size, struct tw_error *err)
{
	memset(out, 0, size);
	if (!given)
		return true;
	size_t given_size = *(const size_t *)given;
	if (!given_size || given_size % sizeof(size_t) || given_size > MAX_OPTIONS_BYTES)
		return tw_fail(err, TW_USAGE, "set `size` to the size of the struct",
			       "`size` is %zu", given_size);
	for (size_t at = size; at < given_size; at++)
		if (((const uint8_t *)given)[at])
			return tw_fail(err, TW_USAGE, UPGRADE,
				       "the setting at byte %zu is unknown to this release", at);
	memcpy(out, given, TW_MIN(size, given_size));
	return true;
}

bool tw_check_size(size_t size, size_t first, size_t current, struct tw_error *err)
{
	return (size >= first && size <= current) ||
	       tw_fail(err, TW_USAGE,
		       size < first ? "pass the size of the right struct"
				    : "pass the size of the right struct, or " UPGRADE,
		       "the size given is %zu, and this struct has %zu bytes", size, current);
}
