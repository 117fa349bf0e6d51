/* process.h: the traced processes and threads, as the session and its sources see them. */
#pragma once

#include "base/vec.h"
#include "image/image.h"
#include "recording/format/metadata.h"

// An executable mapping.
struct tw_module {
	uint64_t start, end, offset;
	uint64_t bias;          // a run-time address is the image's own plus this
	const char *name;       // a path, "[vdso]" or "//anon"
	struct tw_image *image; // null if no ELF file backs it; processes share it
	struct tw_build_id build_id;
	bool is_program, is_loader;

	// The rest is the session's.
	struct tw_shelved *shelved; // null without an image
	uint64_t inode;
	uint64_t since; // perf time
	bool claimed, written, told;
};

struct tw_process {
	int32_t pid;
	// Until it execs or exits, a vfork child runs in its parent's memory, patches included.
	bool borrows_memory;
	bool loaded; // the libraries that its program starts with have been mapped
	TW_VEC(struct tw_module *) modules; // by address
	void *source_data, *latency_data;   // null at first; not touched by the session

	// The rest is the session's.
	int memory_fd;
	size_t threads_alive;
	bool begun; // the sources have heard of it
	int32_t crashed_tid;
	uint64_t entry, loader_base; // from the auxiliary vector
	uint64_t scanned;            // perf time at which `modules` was last compared with /proc
	size_t areas, put_off;       // the length of its maps then, and the refreshes skipped since
	uint64_t syscall_instruction; // the address of one, or 0 if not sought yet
	struct tw_breakpoints *breakpoints;
};

struct tw_task {
	int32_t tid;
	struct tw_process *process;
	bool exited;
	bool paused; // outside a region, so not recorded
	void *source_data, *latency_data;

	// A source's `save` sets these if the ring has overwritten history since the save before:
	// the perf time of the oldest history kept, and the ring's size.
	uint64_t kept_since, ring_bytes;
	// Of a source that has the guardian single-step the thread.
	bool stepped;
	uint64_t instructions;

	// The rest is the session's.
	char name[16];
	uint64_t born;
	size_t index; // in the session's list
	bool begun;
	struct tw_followed_call *call;
	TW_VEC(struct tw_hold) holds;
	uint64_t held; // the sum of all its holds
};

// Null if no executable mapping is known there.
struct tw_module *tw_process_module_at(const struct tw_process *process, uint64_t address);
