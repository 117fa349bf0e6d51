/* on_demand.h: loads a shared library when it is first needed.
 *
 * Some libraries serve one command or option, yet would take milliseconds at every start: they have
 * large tables to relocate, or bring in dozens of others. packaging/package lists them, since the
 * linker does not. */
#pragma once

#include "base/error.h"

struct tw_on_demand {
	const char *soname, *remedy;
	const char *const *names; // of its functions, up to a null
	void *pointers;           // as many, in the same order
	bool loaded;
};

// Any thread may call this. The library is never unloaded.
bool tw_on_demand_load(struct tw_on_demand *library, struct tw_error *err);

#define TW_POINTER_TO(function) __typeof__(function) *function;
#define TW_NAME_OF(function) #function,
// For a soname whose version is a macro.
#define TW_TEXT_OF(macro) TW_QUOTED(macro)
#define TW_QUOTED(text) #text

// Defines `library`, with a pointer to each function that the X macro FUNCTIONS lists, and
// `bool load_library(struct tw_error *)`, which fills those in.
#define TW_ON_DEMAND(library, soname, packages, FUNCTIONS) \
	static struct { \
		FUNCTIONS(TW_POINTER_TO) \
	} library; \
	static bool load_##library(struct tw_error *err) \
	{ \
		static const char *const names[] = { FUNCTIONS(TW_NAME_OF) NULL }; \
		static struct tw_on_demand state = { soname, "install " packages, names, \
						     &(library), false }; \
		return tw_on_demand_load(&state, err); \
	}
