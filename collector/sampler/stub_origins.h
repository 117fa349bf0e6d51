/* stub_origins.h: takes a sample's address in the probes' code back to the program's instruction
 * that was moved there, by the table that each block of stubs carries. */
#pragma once

#include "base/map.h"
#include "collector/ptrace/process.h"

// The tables that have been read, by module. A zeroed one is empty.
struct tw_stub_origins {
	struct tw_map tables;
};

// Reads the process's tables now, as its memory may be gone when its last samples are read.
void tw_stub_origins_read(struct tw_stub_origins *origins, const struct tw_process *process);
void tw_stub_origins_forget(struct tw_stub_origins *origins, const struct tw_process *process);
void tw_stub_origins_free(struct tw_stub_origins *origins);

// The address itself unless it is in a stub. 0 if it is in the probes' runtime, which is none of
// the program's code.
uint64_t tw_stub_origin(struct tw_stub_origins *origins, const struct tw_process *process,
			uint64_t address);
