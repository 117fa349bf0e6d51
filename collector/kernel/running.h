/* running.h: reads the running kernel's memory and symbols. */
#pragma once

#include "image/kernel/kcore.h"

// A zeroed one is closed.
struct tw_running_kernel {
	FILE *kcore;
	tw_segments segments;
};

// `folder` has the files kcore, kallsyms and modules, as /proc has.
bool tw_running_kernel_open(const char *folder, struct tw_running_kernel *out,
			    struct tw_error *err);
void tw_running_kernel_close(struct tw_running_kernel *kernel);
// False unless all the bytes are in one segment. Memory that is not mapped reads as zeros.
bool tw_running_kernel_read(const struct tw_running_kernel *kernel, uint64_t address, void *out,
			    size_t len);

// Appends all of kallsyms or modules. A kernel without modules has no such file, which is no error.
bool tw_kernel_read_list(const char *folder, enum tw_kcore_file file, struct tw_buffer *out,
			 struct tw_error *err);
// Empty if it has none.
struct tw_build_id tw_running_kernel_build_id(void);
