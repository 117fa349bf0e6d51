/* procfs.h: what /proc says about a thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct tw_procfs_path {
	char text[80];
};

// Any thread's id works, and unlike the pid it still does when the main thread has ended.
struct tw_procfs_path tw_procfs_path(int32_t tid, const char *file);
struct tw_procfs_path tw_procfs_fd_path(int32_t tid, int fd);
int tw_procfs_open(int32_t tid, const char *file, int flags);

// Reads the start of a file about this one thread, and puts a NUL after it. Gives the length.
size_t tw_procfs_read(int32_t tid, const char *file, void *bytes, size_t size);

// Leaves `name` as it is if the thread is gone.
void tw_procfs_name(int32_t tid, char name[16]);
// Its command line, quoted for a shell, for the caller to free. Null if it cannot be had.
char *tw_procfs_command(int32_t tid);
// A numeric field of the status file, such as "Tgid".
bool tw_procfs_status(int32_t tid, const char *field, int base, uint64_t *value);
// Its state letter, or 0 if it is gone. `cpu`, unless null, gets the CPU that it last ran on.
char tw_procfs_state(int32_t tid, int *cpu);
// The id of its process within its own pid namespace, or 0 if it is gone.
int32_t tw_procfs_own_pid(int32_t tid);
// The nanoseconds since it was created, to within a clock tick; 0 if it is gone.
uint64_t tw_procfs_age(int32_t tid);
// Whether it is gone, or a zombie.
bool tw_procfs_has_ended(int32_t tid);
// An entry of the auxiliary vector, or 0.
uint64_t tw_procfs_auxv(int32_t tid, uint64_t type);
