#include "collector/jit/log_file.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "collector/host/clock.h"
#include "collector/host/machine.h"
#include "collector/ptrace/procfs.h"
#include "recording/format/jit_logs.h"

#include <fcntl.h>
#include <sys/stat.h>

#define READ_BYTES (1 << 20)
#define NS_PER_S 1000000000ull

// Anyone can write to /tmp, and files there outlive the process id in their name. So the file must
// be no link, belong to `owner` or to root, and have been written since `since`.
static void try_path(struct tw_jit_log *log, const char *root, const char *path, uid_t owner,
		     uint64_t since)
{
	tw_cleanup(tw_free) char *full = tw_asprintf("%s%s", root, path);
	tw_cleanup(tw_close_fd) int fd = -1;
	struct stat named, opened;
	struct tw_error ignored;
	uint64_t size;
	if (log->path || !full || lstat(full, &named) || !S_ISREG(named.st_mode) ||
	    !tw_file_open(full, &fd, &size, &ignored) || fstat(fd, &opened) ||
	    opened.st_ino != named.st_ino || (opened.st_uid && opened.st_uid != owner) ||
	    (uint64_t)opened.st_mtime + 1 < since / NS_PER_S)
		return;
	log->fd = tw_keep_descriptors_free(fcntl(fd, F_DUPFD_CLOEXEC, 0));
	log->path = log->fd >= 0 ? strdup(path) : NULL;
}

static uid_t owner_of(int32_t tid)
{
	uint64_t uid = 0;
	tw_procfs_status(tid, "Uid", 10, &uid);
	return (uid_t)uid;
}

void tw_jit_log_find_dump(struct tw_jit_log *log, int32_t tid, const struct tw_maps *maps)
{
	tw_vec_each(area, &maps->areas)
		if (!log->path && area->inode && tw_is_jitdump_path(area->name))
			try_path(log, tw_procfs_path(tid, "root").text, area->name, owner_of(tid),
				 0);
}

void tw_jit_log_find_map(struct tw_jit_log *log, int32_t pid, int32_t tid)
{
	if (log->path)
		return;
	char path[32];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", tw_procfs_own_pid(tid));
	try_path(log, tw_procfs_path(tid, "root").text, path, owner_of(tid),
		 tw_clock_ns(CLOCK_REALTIME) - tw_procfs_age(pid));
}

void tw_jit_log_guess_dump(struct tw_jit_log *log, int32_t pid, uint64_t since)
{
	const char *folders[] = { getenv("JITDUMPDIR"), ".", "/tmp" };
	for (size_t i = 0; i < TW_COUNT(folders); i++) {
		tw_cleanup(tw_free) char *path =
			folders[i] ? tw_asprintf("%s/jit-%d.dump", folders[i], pid) : NULL;
		if (path)
			try_path(log, "", path, geteuid(), since);
	}
}

void tw_jit_log_rewind_if_rewritten(struct tw_jit_log *log)
{
	uint8_t now[sizeof(log->last)];
	off_t at = (off_t)(log->offset - log->unread.len - log->last_len);
	if (log->last_len && (pread(log->fd, now, log->last_len, at) != (ssize_t)log->last_len ||
			      memcmp(now, log->last, log->last_len) != 0))
		log->offset = log->unread.len = log->last_len = 0;
}

bool tw_jit_log_read(struct tw_jit_log *log)
{
	struct stat status;
	if (!log->path || fstat(log->fd, &status) || (uint64_t)status.st_size < log->offset)
		return false;
	size_t wanted = TW_MIN(status.st_size - log->offset, READ_BYTES);
	uint8_t *room = wanted ? tw_buffer_room(&log->unread, wanted) : NULL;
	ssize_t got = room ? pread(log->fd, room, wanted, (off_t)log->offset) : 0;
	if (got <= 0)
		return false;
	log->offset += got;
	log->unread.len += got;
	return true;
}

void tw_jit_log_consume(struct tw_jit_log *log, const struct tw_cursor *cursor)
{
	if (!cursor->pos)
		return;
	log->last_len = TW_MIN(cursor->pos, sizeof(log->last));
	memcpy(log->last, log->unread.data + cursor->pos - log->last_len, log->last_len);
	log->unread.len -= cursor->pos;
	memmove(log->unread.data, log->unread.data + cursor->pos, log->unread.len);
}

void tw_jit_log_close(struct tw_jit_log *log)
{
	if (log->path)
		close(log->fd);
	free(log->path);
	tw_buffer_free(&log->unread);
	*log = (struct tw_jit_log){ 0 };
}
