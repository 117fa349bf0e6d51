/* types.h: the types that all of image/ shares. */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct tw_build_id {
	uint8_t len; // 0: none
	uint8_t bytes[20];
};

struct tw_debuginfod;

// The paths of --images: where to look for images and debug files besides the usual places. Must
// outlive the images that are opened with it.
struct tw_search {
	const char *const *paths; // files and folders
	size_t count;
	FILE *notes;
	const char *const *names; // for each path, its name in a bundle or null; may be null
	const char *root;         // the root folder of the process that maps the image, or null
	struct tw_debuginfod *debuginfod; // null unless the user has asked for it
	const char *vmlinux;              // the path of --vmlinux, or null
};

struct tw_image;

// Code that no file holds: one version of a function, or a piece of code that has no name.
struct tw_raw_code {
	const char *function; // untrusted; or null
	uint64_t address, size;
	const uint8_t *bytes;
};

struct tw_segment {
	uint64_t address, offset, size; // clipped to the bytes that the file has
	bool executable;
};

static inline bool tw_is_kernel_address(uint64_t address)
{
	return address >> 47 == 0x1ffff;
}

// A function in kallsyms.
struct tw_kernel_symbol {
	uint64_t address;
	const char *name; // untrusted; null where code begins that has no symbol
	uint32_t module;  // 0 for the kernel proper
	char type;        // as nm shows it
};

// The kernel proper or one module, in a copy of the kernel's memory.
struct tw_kernel_code {
	const uint8_t *bytes;
	size_t len;
	const struct tw_segment *segments; // by address
	size_t segment_count;
	const struct tw_kernel_symbol *symbols; // of all modules, by address
	size_t symbol_count;
};

enum tw_symbol_kind {
	TW_SYMBOL_FUNCTION,
	TW_SYMBOL_COLD, // a part that the compiler split from its function, such as f.cold
	TW_SYMBOL_PLT,  // a PLT entry, or the lazy-binding code before them
	TW_SYMBOL_STUB, // tickwise's probe code, in an image whose section is .tickwise.stubs
};

// The part that a function plays in its language's runtime, where that matters to the call stack.
enum tw_runtime_part {
	TW_PART_NONE,
	TW_GO_MCALL, // these two leave a goroutine's stack for the thread's
	TW_GO_MORESTACK,
	TW_GO_NEWSTACK, // grows a stack, or else preempts its goroutine
	TW_GO_RECOVERY, // goes on in the function that has recovered from a panic
	TW_GO_YIELD,    // leaves a goroutine ready to run
	TW_GO_SCHEDULE, // picks the next goroutine
	TW_GO_STOPM,    // puts the thread to sleep
	TW_GO_GOGO,     // jumps into a goroutine
	TW_GO_GOEXIT,   // what a goroutine's first function returns to
	TW_GO_EXITED,
	TW_GO_PREEMPT, // a signal handler makes it look as if these two had been called
	TW_GO_SIGPANIC,
};

#define TW_NO_SYMBOL UINT32_MAX

// A range of code. Symbols are sorted by address and never overlap; of several names for one
// address, the best known is kept. Unnamed code gets a name such as "libz.so.1+0x3f20", with its
// bounds from .eh_frame or else from its neighbours, so all code has a symbol.
struct tw_symbol {
	uint64_t address, size;
	const char *name; // as in the file
	uint32_t owner;   // a cold part's function, if known; otherwise the symbol's own index
	uint32_t padding; // alignment bytes at the end, included in `size`
	uint8_t kind;     // enum tw_symbol_kind
	uint8_t part;     // enum tw_runtime_part
	bool is_go;
	bool unnamed;
	bool guessed;          // neither a symbol nor .eh_frame gives its bounds
	bool lacks_tail_calls; // it is JavaScript: only its runtime makes it jump elsewhere
	bool resolver;         // it is an ifunc's resolver
	bool is_label;         // its ELF symbol has no type
};

struct tw_line {
	const char *file;
	uint32_t line;
};

// One inlined copy of a function (a DW_TAG_inlined_subroutine). Copies compare by pointer.
struct tw_inlined {
	const struct tw_inlined *parent; // the copy that this one lies in, or null
	const char *name;                // demangled, with its namespaces
	const char *linkage_name;        // or null
	struct tw_line declared, called_from;
	uint64_t entry; // the address at which a run of this copy begins
	uint32_t depth; // 1 for a copy with no parent
	bool is_go;
};
