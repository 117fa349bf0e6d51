#include "recording/format/kernel_change.h"

#include "base/limits.h"
#include "image/types.h"

#include <linux/perf_event.h>

// The names by which kallsyms lists such code.
static const char *image_of(const struct tw_kernel_change *change)
{
	return change->kind == TW_KERNEL_BPF         ? "[bpf]"
	       : !strncmp(change->name, "ftrace", 6) ? "[__builtin__ftrace]"
						     : "[__builtin__kprobes]";
}

bool tw_kernel_change_decode(uint32_t type, struct tw_cursor *body, struct tw_kernel_change *out)
{
	*out = (struct tw_kernel_change){ .address = tw_cursor_le(body, 8) };
	if (type == PERF_RECORD_TEXT_POKE) {
		out->old_size = tw_cursor_le(body, 2);
		out->size = tw_cursor_le(body, 2);
		out->bytes = tw_cursor_take(body, out->old_size + out->size);
	} else {
		out->size = tw_cursor_le(body, 4);
		out->kind = tw_cursor_le(body, 2) == PERF_RECORD_KSYMBOL_TYPE_OOL
				    ? TW_KERNEL_OUT_OF_LINE
				    : TW_KERNEL_BPF;
		if (tw_cursor_le(body, 2) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER)
			return false;
		out->name = tw_cursor_string(body);
		out->image = image_of(out);
	}
	return !body->overrun && tw_is_kernel_address(out->address) && out->size &&
	       out->size <= TW_MAX_FUNCTION_BYTES &&
	       out->address + out->size + out->old_size > out->address;
}
