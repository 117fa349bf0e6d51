/* demangle.h: demangles C++ and Rust symbol names. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

static inline bool tw_name_is_mangled(const char *name)
{
	return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

// The length of a name without its symbol version ("@@GLIBC_2.14") or a suffix such as "@plt".
size_t tw_name_unversioned_len(const char *name);

// The first `len` bytes of a C++ or Rust name, demangled; null for any other. The caller frees it.
char *tw_demangle(const char *name, size_t len);
