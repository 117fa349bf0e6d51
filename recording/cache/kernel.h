/* kernel.h: finds the code of the kernel that a recording traced: a copy of its running text, or
 * else its vmlinux. */
#pragma once

#include "image/kernel/kcore.h"
#include "recording/cache/objects.h"

// The folder in which perf, and a bundle, keep the copy's files.
#define TW_KCORE_FOLDER "kcore_dir"

// Where a module was, by the recording.
struct tw_loaded_module {
	const char *name; // as an image: "[ext4]"
	uint64_t start, end;
};

// What a recording says of its kernel. Any of it may be unknown, and is then zero.
struct tw_kernel_identity {
	struct tw_build_id build_id;
	struct tw_build_id copy_id; // the content id of the text that tickwise kept
	const char *release;        // as `uname -r` prints it; untrusted
	// A symbol at the start of the text, and its address, which KASLR changes at each boot.
	const char *symbol;
	uint64_t address;
	TW_VEC(struct tw_loaded_module) modules;
};

// Looks in the recording's folder or bundle, under --images, and in the build-id cache. Null if no
// copy fits.
struct tw_kcore *tw_find_kcore(const struct tw_object_table *objects, const char *recording,
			       const struct tw_kernel_identity *kernel);
// Opens the file that --vmlinux names, or else looks for one with the build-id. Fails only if a
// named file is unfit; `*out` is null if none is found.
bool tw_find_vmlinux(struct tw_object_table *objects, const struct tw_kernel_identity *kernel,
		     struct tw_image **out, struct tw_error *err);
