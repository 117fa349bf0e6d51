#include "library/errors.h"

#include "base/vec.h"
#include "base/wording.h"

#include <string.h>

// No options will ever be this large, so the caller has not set their size.
#define MAX_OPTIONS_BYTES 4096
#define UPGRADE "install a later release of libtickwise"

__attribute__((constructor)) static void word_messages_for_library(void)
{
	tw_in_library = true;
}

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

bool tw_export_error(const struct tw_error *err, struct tickwise_error *out)
{
	if (!out)
		return false;
	out->code = public_code(err->code);
	snprintf(out->cause, sizeof(out->cause), "%s", err->cause);
	snprintf(out->remedy, sizeof(out->remedy), "%s", err->remedy);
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
