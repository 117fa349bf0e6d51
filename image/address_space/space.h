/* space.h: a process's executable mappings over time: which code was at an address, and when.
 *
 * Code that no file holds, as from a JIT compiler, lies in a second layer. That shows through where
 * the memory is anonymous, or no mapping is known.
 *
 * The kernel's code has a space of its own, which all processes share. A view includes it.
 *
 * Times are those of perf records. Once built, all of this may be read from several threads at
 * once. */
#pragma once

#include "image/elf/code.h"
#include "image/symbols/symbols.h"

// A mapped file (a DSO, in perf's terms), which all mappings of the same contents share; or one
// version of some generated code.
struct tw_object {
	const char *name; // a path, "[vdso]" or "//anon"
	struct tw_build_id build_id;
	uint32_t index; // dense, from 0
	bool anonymous; // no file ever held it: JIT code
	// Finds and opens the image on first use, from any thread. Null if it is missing.
	struct tw_image *(*load)(struct tw_object *object);
	// Zero unless it is generated code, or a patched copy of a function in `original`. Such a
	// copy has that object's name, index and image, and only the bytes to execute are its own.
	struct tw_raw_code code;
	struct tw_object *original;
	bool is_kernel;
};

struct tw_mapping {
	uint64_t start, end, offset;
	struct tw_object *object;
};

// The history of one process's executable mappings.
struct tw_space;

// The mappings during a period in which no mapped address changed its contents. A view already
// includes what is mapped later in its period, so a program that only loads libraries has one. A
// new view begins only at an exec, or when a mapping replaces another. Views compare by pointer.
struct tw_view;

bool tw_space_create(struct tw_space **out, struct tw_error *err);
void tw_space_destroy(struct tw_space **space);
// Changes must come in order of time.
bool tw_space_map(struct tw_space *space, uint64_t time, const struct tw_mapping *mapping,
		  struct tw_error *err);
// Maps generated code. If it `replaces` other bytes or another name, a new view begins.
bool tw_space_map_code(struct tw_space *space, uint64_t time, const struct tw_mapping *mapping,
		       bool replaces, struct tw_error *err);
bool tw_space_exec(struct tw_space *space, uint64_t time, struct tw_error *err);
// Replaces all mappings with those that `parent` has now.
bool tw_space_fork(struct tw_space *space, uint64_t time, const struct tw_space *parent,
		   struct tw_error *err);
// Makes the kernel's code show in all views. Neither space may change afterwards.
void tw_space_share_kernel(struct tw_space *space, const struct tw_space *kernel);

// The view at a time; never null. It is valid up to, but not at, `*until`.
const struct tw_view *tw_space_view(const struct tw_space *space, uint64_t time, uint64_t *until);
// Goes up at each exec.
uint32_t tw_view_exec_count(const struct tw_view *view);
const struct tw_mapping *tw_view_find(const struct tw_view *view, uint64_t address);
// The first mapping of generated code that ends after the address, or null.
const struct tw_mapping *tw_view_code_from(const struct tw_view *view, uint64_t address);

struct tw_location {
	const struct tw_mapping *mapping; // null if nothing is mapped there
	struct tw_image *image;           // null if it is missing
	uint64_t address;                 // the virtual address within the image
};

struct tw_location tw_view_locate(const struct tw_view *view, uint64_t address);
