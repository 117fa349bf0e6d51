/* copy.h: copies the running kernel's code into the three files of image/kernel/kcore.h.
 *
 * Only functions are copied, and their symbols. The kernel's data, which holds secrets, is not, nor
 * is the memory that its start-up code has given back. */
#pragma once

#include "collector/kernel/running.h"

struct tw_kernel_copy {
	struct tw_buffer files[TW_KCORE_FILES];
	uint64_t start, end; // _stext and _etext
};

// `out` must be zeroed, and be freed even after a failure.
bool tw_kernel_copy_make(const struct tw_running_kernel *kernel, const struct tw_kallsyms *symbols,
			 struct tw_kernel_copy *out, struct tw_error *err);
void tw_kernel_copy_free(struct tw_kernel_copy *copy);

// Appends a TW_CODE_LOADED record for each function of a module. Gives their number.
size_t tw_kernel_copy_module(const struct tw_running_kernel *kernel,
			     const struct tw_kallsyms *symbols, uint32_t module, uint64_t time,
			     struct tw_buffer *out);
