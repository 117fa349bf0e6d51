/* descriptor.h: what kind of file a tracee's descriptor is, as far as blocking goes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum tw_file_kind {
	TW_FILE_OTHER,
	TW_FILE_REGULAR,
	TW_FILE_PIPE,
	TW_FILE_SOCKET,
	TW_FILE_TERMINAL,
	TW_FILE_ENDLESS, // /dev/zero, /dev/urandom and their like
};

struct tw_descriptor {
	enum tw_file_kind kind;
	bool blocks;
	// Of a socket.
	bool is_stream, is_local;
	uint64_t send_timeout_ns, receive_timeout_ns; // 0 for none
};

// All zeros if it cannot be found out.
struct tw_descriptor tw_descriptor_inspect(int32_t pid, int32_t tid, int fd);
// Duplicates a descriptor of another process, which takes the right to trace it. -1 on failure.
int tw_descriptor_copy(int32_t pid, int fd);
