/* errors.h: checks the structs that callers pass, and hands errors back to them. */
#pragma once

#include "base/error.h"
#include "include/tickwise/reader.h"

// The size that a struct had in its first release, given the member that was its last then.
#define TW_SIZE_THROUGH(type, member) \
	(offsetof(struct type, member) + sizeof(((struct type *)0)->member))

// Copies `*err` to the caller's error, if there is one, and returns false.
bool tw_export_error(const struct tw_error *err, struct tickwise_error *out);

// Refuses a null argument.
#define tw_require(pointer, err) \
	((pointer) || tw_fail(err, TW_USAGE, "", "the argument `%s` is null", #pointer))

// Copies options, which begin with their size, or takes the defaults if `given` is null. A later
// release's options are refused only if they set a field that this one lacks.
bool tw_import_options(const void *given, void *out, size_t size, struct tw_error *err);

// Whether a struct of the caller's `size` can be filled in: some release had that size.
bool tw_check_size(size_t size, size_t first, size_t current, struct tw_error *err);
