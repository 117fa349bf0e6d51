/* process.h: a traced process, its threads and its executable mappings. Times are perf times. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "collector/ptrace/protocol.h"
#include "image/image.h"
#include "recording/format/metadata.h"

// The dynamic loader calls this function whenever it maps or unmaps libraries.
#define TW_LOADER_HOOK "_dl_debug_state"

// An executable mapping.
struct tw_module {
	uint64_t start, end, offset, inode;
	uint64_t bias;          // run-time address minus address in the image
	const char *name;       // a path, "[vdso]" or "//anon"
	struct tw_image *image; // null if no ELF file backs it; shared between processes
	struct tw_build_id build_id;
	bool is_program, is_loader;

	// Owned by snapshots/modules.c.
	struct tw_dso *dso; // null for anonymous memory
	uint64_t since;     // the time of its MMAP2 record
	bool injected;      // mapped by tickwise, not by the program
	bool written;       // to the recording
	bool announced;     // to the recorders
};

struct tw_breakpoint {
	uint64_t address;
	uint64_t origin; // where its instruction was before any patch moved it
	unsigned roles;  // of enum tw_site_role
	bool is_int3;
};

struct tw_process {
	int32_t pid;
	int memory_fd; // /proc/PID/mem, or -1
	size_t threads_alive;
	bool begun;                 // the recorders have had its process_begin
	bool loaded;                // the dynamic loader has mapped its initial libraries
	bool shares_memory;         // with the parent that forked it, as after vfork
	bool lacks_debug_registers; // the kernel has refused them to one of its threads
	bool lost_patches;          // the guardian found that when one of its threads exited
	int32_t crashed_tid;
	uint64_t syscall_instruction;       // the address of one, or 0 if not looked for yet
	TW_VEC(struct tw_module *) modules; // sorted by address
	void *source_data, *latency_data;   // private to the source, and to the latency probe

	// Owned by jit/.
	struct tw_jit_process *jit;
	uint64_t code_changes; // goes up when generated code gets other bytes or another name

	// Owned by triggers/breakpoints.c.
	TW_VEC(struct tw_breakpoint) breakpoints; // sorted by address
	uint64_t debug_registers[TW_DEBUG_REGISTERS];

	// Owned by snapshots/modules.c.
	uint64_t entry, loader_base; // the program's entry point, and where ld.so is; or 0
	uint64_t scanned;            // when `modules` was last compared with /proc/PID/maps
	uint64_t settled;            // when that ended; MMAP2 records from before are out of date
};

// A thread.
struct tw_task {
	int32_t tid;
	struct tw_process *process;
	size_t index; // in tw_tracee.tasks
	char name[16];
	uint64_t born;
	bool begun; // the recorders have had its thread_begin
	bool exited;
	uint64_t exit_tsc; // when the guardian saw that, which tickwise may learn much later
	bool disarmed;     // it need not stop for triggers any more
	bool paused;       // outside a region, so not recorded
	uint64_t resumed;  // when it last entered one
	void *source_data, *latency_data;
	struct tw_thread_log *log;     // private to sampler/
	struct tw_followed_call *call; // private to triggers/triggers.c

	// When tickwise kept it stopped since its last snapshot, and for how long in all, by the
	// TSC.
	TW_VEC(struct tw_hold) holds;
	uint64_t held_ticks;
	uint64_t holds_passed_on; // the end of the last that the summary has had

	// Set by a source's `save` if the ring buffer has wrapped since the previous save: the time
	// of the oldest trace left, and the buffer's size.
	uint64_t kept_since, ring_bytes;
	// Set by a source that wants the thread single-stepped, and counts its instructions.
	bool stepped;
	bool wants_all_steps; // also those that the ring buffer has no room for
	uint64_t instructions;
};

// The first module that ends after the address, or null.
struct tw_module *tw_process_module_from(const struct tw_process *process, uint64_t address);
// Null if no executable mapping is known there.
struct tw_module *tw_process_module_at(const struct tw_process *process, uint64_t address);
// Inserts a copy.
bool tw_process_add_module(struct tw_process *process, const struct tw_module *module,
			   struct tw_error *err);
// Copies to a forked child what it inherits: the modules and the breakpoints.
bool tw_process_inherit(struct tw_process *child, const struct tw_process *parent,
			struct tw_error *err);
// Frees it too.
void tw_process_remove_module(struct tw_process *process, struct tw_module *module);
// Registers executable memory that the caller has mapped and writes to the recording itself, so
// that it is not taken for the program's JIT code.
bool tw_process_add_injected(struct tw_process *process, uint64_t start, uint64_t size,
			     struct tw_error *err);

// Records that tickwise kept the thread stopped from `since_tsc` until now.
void tw_task_add_hold(struct tw_task *task, uint64_t since_tsc);
void tw_task_add_hold_until(struct tw_task *task, uint64_t since_tsc, uint64_t until_tsc);
