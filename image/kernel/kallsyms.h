/* kallsyms.h: parses the text of /proc/kallsyms and /proc/modules.
 *
 * Both are untrusted. Lines of another form are skipped, and so are symbols that are not code or
 * have no kernel address. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/map.h"
#include "base/vec.h"
#include "image/types.h"

// perf's name for the kernel proper.
#define TW_KERNEL_IMAGE "[kernel.kallsyms]"

// The kernel proper, a module, or code that kallsyms lists as if it were one, such as [bpf].
struct tw_kernel_module {
	char *name;          // as an image: "[ext4]"
	uint64_t start, end; // zero unless /proc/modules has it, and it has finished loading
};

struct tw_kallsyms {
	TW_VEC(struct tw_kernel_symbol) symbols; // by address
	TW_VEC(struct tw_kernel_module) modules; // the kernel proper comes first
	struct tw_map module_of_name;            // from a hash to an index plus one
	char *names;
};

// `out` must be zeroed, and be freed even after a failure. `path` is for messages.
bool tw_kallsyms_parse(const char *path, struct tw_cursor kallsyms, struct tw_cursor modules,
		       struct tw_kallsyms *out, struct tw_error *err);
// The same for /proc/modules alone, which gives no symbols.
bool tw_kallsyms_parse_modules(const char *path, struct tw_cursor text, struct tw_kallsyms *out,
			       struct tw_error *err);
void tw_kallsyms_free(struct tw_kallsyms *kallsyms);

// The address of the first symbol of that name, or 0.
uint64_t tw_kallsyms_address(const struct tw_kallsyms *kallsyms, const char *name);
// The module with that name as an image, or null.
const struct tw_kernel_module *tw_kallsyms_module(const struct tw_kallsyms *kallsyms,
						  const char *name);
