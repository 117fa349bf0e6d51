/* demangle.c: runs libiberty's demanglers, within bounds. */
#include "image/symbols/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

// Names may refer back to their own parts, so a short one can stand for terabytes. The demanglers
// keep their state on the stack, in proportion to the mangled length.
enum { MAX_MANGLED = 4096, MAX_DEMANGLED = 65536 };

struct demangled_text {
	jmp_buf too_long;
	size_t len;
	char text[MAX_DEMANGLED];
};

static void append(const char *piece, size_t len, void *context)
{
	struct demangled_text *output = context;
	if (len > sizeof(output->text) - output->len)
		longjmp(output->too_long, 1);
	if (len)
		memcpy(output->text + output->len, piece, len);
	output->len += len;
}

static bool demangle_into(struct demangled_text *output, const char *name)
{
	if (setjmp(output->too_long))
		return false;
	// Rust goes first, since its older names are valid C++ too.
	output->len = 0;
	if (rust_demangle_callback(name, 0, append, output))
		return true;
	output->len = 0;
	return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
					  append, output);
}

char *tw_demangle(const char *name, size_t len)
{
	if (len < 3 || len >= MAX_MANGLED || !tw_name_is_mangled(name))
		return NULL;
	char mangled[MAX_MANGLED];
	memcpy(mangled, name, len);
	mangled[len] = '\0';
	struct demangled_text output;
	return demangle_into(&output, mangled) ? strndup(output.text, output.len) : NULL;
}

size_t tw_name_unversioned_len(const char *name)
{
	size_t len = strchrnul(name, '@') - name;
	return len ? len : strlen(name);
}
