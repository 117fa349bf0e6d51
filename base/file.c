#include "base/file.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

static bool refuse_special(const char *path, mode_t mode, struct tw_error *err)
{
	const char *kind = S_ISDIR(mode)    ? "a folder"
			   : S_ISFIFO(mode) ? "a pipe"
					    : "a device or socket";
	return tw_fail(err, TW_BAD_INPUT,
		       S_ISFIFO(mode) ? "save it to a file first" : "give the path of a file",
		       "%s is %s, not a file", path, kind);
}

bool tw_file_open(const char *path, int *fd, uint64_t *size, struct tw_error *err)
{
	// Opening a device can have side effects, so stat first, and again in case it was swapped.
	struct stat status;
	if (stat(path, &status))
		return tw_fail_errno(err, "cannot read %s", path);
	if (!S_ISREG(status.st_mode))
		return refuse_special(path, status.st_mode, err);
	tw_cleanup(tw_close_fd) int opened =
		open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (opened < 0 || fstat(opened, &status))
		return tw_fail_errno(err, "cannot read %s", path);
	if (!S_ISREG(status.st_mode))
		return refuse_special(path, status.st_mode, err);
	*size = status.st_size;
	*fd = opened;
	opened = -1;
	return true;
}

bool tw_file_map(const char *path, uint64_t max_size, struct tw_mapped *out, struct tw_error *err)
{
	*out = (struct tw_mapped){ 0 };
	tw_cleanup(tw_close_fd) int fd = -1;
	uint64_t size;
	if (!tw_file_open(path, &fd, &size, err))
		return false;
	if (size > max_size)
		return tw_fail(err, TW_LIMIT, "check that this is the right file, or record less",
			       "%s is %s, past the limit of %s", path, tw_show_size(size).text,
			       tw_show_size(max_size).text);
	if (!size)
		return true;
	void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		return tw_fail_errno(err, "cannot map %s", path);
	*out = (struct tw_mapped){ data, size };
	return true;
}

void tw_file_unmap(struct tw_mapped *mapped)
{
	if (mapped->data)
		munmap((void *)mapped->data, mapped->len);
	*mapped = (struct tw_mapped){ 0 };
}

bool tw_write_all(int fd, const void *bytes, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t written = write(fd, (const char *)bytes + done, len - done);
		if (written < 0 && errno != EINTR)
			return false;
		done += written < 0 ? 0 : written;
	}
	return true;
}

static bool name_temporary(struct tw_output *output)
{
	tw_cleanup(tw_free) char *copy = strdup(output->path);
	if (copy)
		output->temporary = tw_asprintf("%s/.tickwise-%d-%d.tmp", dirname(copy), gettid(),
						fileno(output->stream));
	return output->temporary;
}

const char *tw_temporary_folder(void)
{
	const char *folder = getenv("TMPDIR");
	return folder && *folder ? folder : P_tmpdir;
}

// Not every file system has O_TMPFILE.
int tw_file_create_unlinked(const char *folder)
{
	int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (fd >= 0)
		return fd;
	tw_cleanup(tw_free) char *path = tw_asprintf("%s/.tickwise-XXXXXX", folder);
	fd = path ? mkostemp(path, O_CLOEXEC) : -1;
	if (fd >= 0)
		unlink(path);
	return fd;
}

static int open_unnamed(struct tw_output *output)
{
	tw_cleanup(tw_free) char *copy = strdup(output->path);
	if (!copy)
		return -1;
	const char *folder = dirname(copy);
	// An unnamed file can be given its name only through /proc.
	if (!access("/proc/self/fd", X_OK)) {
		int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
		if (fd >= 0 || errno != EOPNOTSUPP)
			return fd;
	}
	output->temporary = tw_asprintf("%s/.tickwise-XXXXXX", folder);
	return output->temporary ? mkostemp(output->temporary, O_CLOEXEC) : -1;
}

static int open_output(const char *path, struct tw_output *output)
{
	struct stat status;
	if (!strcmp(path, "-"))
		return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	bool exists = !stat(path, &status);
	if (exists && !S_ISREG(status.st_mode))
		return open(path, O_WRONLY | O_CLOEXEC);
	// Renaming over a symbolic link would replace the link, and not what it leads to.
	output->path = exists ? realpath(path, NULL) : strdup(path);
	return output->path ? open_unnamed(output) : -1;
}

bool tw_output_open(const char *path, struct tw_output *out, struct tw_error *err)
{
	*out = (struct tw_output){ 0 };
	int fd = open_output(path, out);
	out->stream = fd < 0 ? NULL : fdopen(fd, "w");
	if (out->stream)
		return true;
	tw_error_set_errno(err, "cannot write %s", path);
	tw_close_fd(&fd);
	tw_output_discard(out);
	return false;
}

static bool link_into_place(struct tw_output *output)
{
	if (!output->temporary) {
		char unnamed[40];
		snprintf(unnamed, sizeof(unnamed), "/proc/self/fd/%d", fileno(output->stream));
		if (!linkat(AT_FDCWD, unnamed, AT_FDCWD, output->path, AT_SYMLINK_FOLLOW))
			return true;
		// A link cannot replace a file, but a rename can.
		if (errno != EEXIST || !name_temporary(output) ||
		    linkat(AT_FDCWD, unnamed, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW))
			return false;
	}
	if (rename(output->temporary, output->path))
		return false;
	free(tw_take(output->temporary));
	return true;
}

bool tw_output_commit(struct tw_output *output, struct tw_error *err)
{
	// Network file systems report some write errors only on close, so close a duplicate.
	bool done = !fflush(output->stream) && !ferror(output->stream) &&
		    !close(dup(fileno(output->stream))) &&
		    (!output->path || link_into_place(output));
	if (!done)
		tw_error_set_errno(err, "cannot write %s",
				   output->path ? output->path : "the output");
	tw_output_discard(output);
	return done;
}

void tw_output_discard(struct tw_output *output)
{
	tw_close_file(&output->stream);
	if (output->temporary)
		unlink(output->temporary);
	free(output->temporary);
	free(output->path);
	*output = (struct tw_output){ 0 };
}
