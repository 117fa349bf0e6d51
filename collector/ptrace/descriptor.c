#include "collector/ptrace/descriptor.h"

#include "base/cleanup.h"
#include "collector/ptrace/procfs.h"
#include "collector/ptrace/protocol.h"

#include <fcntl.h>
#include <linux/major.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

int tw_descriptor_copy(int32_t pid, int fd)
{
	tw_cleanup(tw_close_fd) int process = (int)syscall(SYS_pidfd_open, pid, 0);
	return process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, fd, 0);
}

static enum tw_file_kind kind_of(const struct stat *file)
{
	enum { ACM_MAJOR = 166, USB_SERIAL_MAJOR = 188 };
	unsigned driver = major(file->st_rdev);
	if (S_ISREG(file->st_mode))
		return TW_FILE_REGULAR;
	if (S_ISFIFO(file->st_mode))
		return TW_FILE_PIPE;
	if (S_ISSOCK(file->st_mode))
		return TW_FILE_SOCKET;
	if (!S_ISCHR(file->st_mode))
		return TW_FILE_OTHER;
	if (driver == MEM_MAJOR) // minors 5 to 9: zero, full, random and urandom
		return minor(file->st_rdev) - 5 <= 4 ? TW_FILE_ENDLESS : TW_FILE_OTHER;
	bool is_terminal = driver == TTY_MAJOR || driver == TTYAUX_MAJOR ||
			   driver - UNIX98_PTY_MASTER_MAJOR < 2 * UNIX98_PTY_MAJOR_COUNT ||
			   driver == ACM_MAJOR || driver == USB_SERIAL_MAJOR;
	return is_terminal ? TW_FILE_TERMINAL : TW_FILE_OTHER;
}

static bool blocks(int32_t tid, int fd)
{
	char name[32], text[128];
	snprintf(name, sizeof(name), "fdinfo/%d", fd);
	tw_procfs_read(tid, name, text, sizeof(text));
	const char *flags = strstr(text, "flags:");
	return flags && !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
}

static int number_option(int socket, int option)
{
	int value = 0;
	getsockopt(socket, SOL_SOCKET, option, &value, &(socklen_t){ sizeof(value) });
	return value;
}

static uint64_t timeout_option(int socket, int option)
{
	struct timeval time = { 0 };
	getsockopt(socket, SOL_SOCKET, option, &time, &(socklen_t){ sizeof(time) });
	return time.tv_sec < UINT32_MAX ? time.tv_sec * 1000 * TW_MS + time.tv_usec * 1000 : 0;
}

static void inspect_socket(int32_t pid, int fd, const char *path, ino_t inode,
			   struct tw_descriptor *out)
{
	tw_cleanup(tw_close_fd) int copy = tw_descriptor_copy(pid, fd);
	struct stat file;
	if (copy >= 0 && fstat(copy, &file) == 0 && file.st_ino == inode) {
		out->is_stream = number_option(copy, SO_TYPE) == SOCK_STREAM;
		out->is_local = number_option(copy, SO_DOMAIN) == AF_UNIX;
		out->send_timeout_ns = timeout_option(copy, SO_SNDTIMEO);
		out->receive_timeout_ns = timeout_option(copy, SO_RCVTIMEO);
		return;
	}
	// Without a copy, as before Linux 5.6, only the protocol's name is to be had.
	char protocol[32] = "";
	getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1);
	out->is_stream = strstr(protocol, "TCP") || strstr(protocol, "STREAM");
	out->is_local = strstr(protocol, "UNIX");
}

struct tw_descriptor tw_descriptor_inspect(int32_t pid, int32_t tid, int fd)
{
	struct tw_procfs_path path = tw_procfs_fd_path(tid, fd);
	struct statx found; // no trip to a file server, which may be why the thread sleeps
	if (statx(AT_FDCWD, path.text, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &found) != 0)
		return (struct tw_descriptor){ 0 };
	struct stat file = { .st_mode = found.stx_mode,
			     .st_rdev = makedev(found.stx_rdev_major, found.stx_rdev_minor) };
	struct tw_descriptor descriptor = { .kind = kind_of(&file), .blocks = blocks(tid, fd) };
	if (descriptor.kind == TW_FILE_SOCKET && descriptor.blocks)
		inspect_socket(pid, fd, path.text, found.stx_ino, &descriptor);
	return descriptor;
}
