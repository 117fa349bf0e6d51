#include "recording/format/archive.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/on_demand.h"
#include "base/units.h"
#include "base/wording.h"

#include <archive.h>
#include <archive_entry.h>

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <zlib.h>

#define BLOCK_BYTES (64 << 10)
#define UNPACK_BY_HAND \
	TW_CLI_OR_LIBRARY( \
		"unpack it yourself, then open the recording with --images FOLDER", \
		"unpack it yourself, then open the recording with that folder in `images`")

#define FUNCTIONS(X) \
	X(archive_entry_filetype) \
	X(archive_entry_pathname) \
	X(archive_entry_size) \
	X(archive_entry_size_is_set) \
	X(archive_entry_xattr_next) \
	X(archive_entry_xattr_reset) \
	X(archive_filter_code) \
	X(archive_format) \
	X(archive_read_data) \
	X(archive_read_free) \
	X(archive_read_new) \
	X(archive_read_next_header) \
	X(archive_read_open_fd) \
	X(archive_read_support_filter_bzip2) \
	X(archive_read_support_filter_gzip) \
	X(archive_read_support_filter_xz) \
	X(archive_read_support_filter_zstd) \
	X(archive_read_support_format_raw) \
	X(archive_read_support_format_tar)
TW_ON_DEMAND(libarchive, "libarchive.so.13", "libarchive", FUNCTIONS)

struct archive_unpacker {
	const char *path;
	FILE *notes;
	struct archive *archive;
	uint64_t bytes, entries;
	bool broken;
};

static void unpacker_free(struct archive_unpacker *unpacker)
{
	libarchive.archive_read_free(unpacker->archive);
}

static void member_free(struct tw_member *member)
{
	free(member->name);
	free(member->path);
	tw_close_fd(&member->fd);
}

void tw_members_free(tw_members *members)
{
	tw_vec_each(member, members)
		member_free(member);
	tw_vec_free(members);
}

static bool check_size(const struct archive_unpacker *unpacker, uint64_t more, struct tw_error *err)
{
	return more <= TW_MAX_DECOMPRESSED_BYTES - unpacker->bytes ||
	       tw_fail(err, TW_LIMIT, UNPACK_BY_HAND, "%s expands past the limit of %s",
		       unpacker->path, tw_show_size(TW_MAX_DECOMPRESSED_BYTES).text);
}

// Each member stays open, and the usual soft limit on open files is only 1,024.
static void allow_more_files(int fd)
{
	struct rlimit limit;
	if (!getrlimit(RLIMIT_NOFILE, &limit) && (rlim_t)fd >= limit.rlim_cur / 2) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static bool create_member(const char *name, struct tw_member *member, struct tw_error *err)
{
	const char *folder = tw_temporary_folder();
	member->fd = tw_file_create_unlinked(folder);
	if (member->fd < 0) {
		tw_error_set_errno(err, "cannot unpack into %s", folder);
		tw_error_remedy(err, "set TMPDIR to a folder that you can write");
		return false;
	}
	allow_more_files(member->fd);
	member->path = tw_asprintf("/proc/self/fd/%d", member->fd);
	member->name = strdup(name ? name : "");
	return (member->path && member->name) || tw_fail_memory(err);
}

struct tw_shown tw_member_checksum(uint32_t crc)
{
	struct tw_shown checksum;
	snprintf(checksum.text, sizeof(checksum.text), "%08x", crc);
	return checksum;
}

static bool has_other_checksum(struct archive_entry *entry, const char *checksum)
{
	const char *name;
	const void *value;
	size_t len;
	libarchive.archive_entry_xattr_reset(entry);
	while (libarchive.archive_entry_xattr_next(entry, &name, &value, &len) == ARCHIVE_OK)
		if (name && !strcmp(name, TW_MEMBER_CHECKSUM))
			return len != strlen(checksum) || memcmp(value, checksum, len) != 0;
	return false;
}

static bool unpack_member(struct archive_unpacker *unpacker, struct archive_entry *entry,
			  tw_members *members, struct tw_error *err)
{
	tw_cleanup(member_free) struct tw_member member = { .fd = -1 };
	if (!create_member(libarchive.archive_entry_pathname(entry), &member, err))
		return false;
	uint8_t block[BLOCK_BYTES];
	uint32_t crc = 0;
	ssize_t len;
	while ((len = libarchive.archive_read_data(unpacker->archive, block, sizeof(block))) > 0) {
		if (!check_size(unpacker, len, err))
			return false;
		unpacker->bytes += len;
		crc = crc32_z(crc, block, len);
		if (!tw_write_all(member.fd, block, len))
			return tw_fail_errno(err,
					     "cannot unpack %s into the folder for temporary files",
					     unpacker->path);
	}
	unpacker->broken = len < 0;
	member.damaged =
		unpacker->broken || has_other_checksum(entry, tw_member_checksum(crc).text);
	if (member.damaged && !unpacker->broken)
		tw_note(unpacker->notes, "%s is damaged in %s", unpacker->path, member.name);
	if (!tw_vec_push(members, member))
		return tw_fail_memory(err);
	member = (struct tw_member){ .fd = -1 };
	return true;
}

static bool unpack_entry(struct archive_unpacker *unpacker, struct archive_entry *entry,
			 tw_members *members, struct tw_error *err)
{
	if (++unpacker->entries > TW_MAX_ARCHIVE_ENTRIES)
		return tw_fail(err, TW_LIMIT, UNPACK_BY_HAND, "%s is past the limit of %s files",
			       unpacker->path, tw_show_count(TW_MAX_ARCHIVE_ENTRIES).text);
	uint64_t size = libarchive.archive_entry_size(entry);
	if (!check_size(unpacker, size, err))
		return false;
	if (libarchive.archive_entry_filetype(entry) == AE_IFREG &&
	    (size || !libarchive.archive_entry_size_is_set(entry)))
		return unpack_member(unpacker, entry, members, err);
	// Skipping an entry decompresses it too, so it counts towards the limit.
	unpacker->bytes += size;
	return true;
}

// Enables only these filters, because for some others libarchive runs an external program.
static struct archive *open_archive(int fd)
{
	struct archive *archive = libarchive.archive_read_new();
	if (!archive)
		return NULL;
	libarchive.archive_read_support_filter_zstd(archive);
	libarchive.archive_read_support_filter_gzip(archive);
	libarchive.archive_read_support_filter_bzip2(archive);
	libarchive.archive_read_support_filter_xz(archive);
	libarchive.archive_read_support_format_tar(archive);
	libarchive.archive_read_support_format_raw(archive);
	if (libarchive.archive_read_open_fd(archive, fd, BLOCK_BYTES) == ARCHIVE_OK)
		return archive;
	libarchive.archive_read_free(archive);
	return NULL;
}

static bool is_plain_file(struct archive *archive)
{
	return libarchive.archive_format(archive) == ARCHIVE_FORMAT_RAW &&
	       libarchive.archive_filter_code(archive, 0) == ARCHIVE_FILTER_NONE;
}

bool tw_archive_unpack(const char *path, FILE *notes, tw_members *members, struct tw_error *err)
{
	tw_cleanup(tw_close_fd) int fd = -1;
	uint64_t size;
	if (!tw_file_open(path, &fd, &size, err) || !load_libarchive(err))
		return false;
	tw_cleanup(unpacker_free) struct archive_unpacker unpacker = {
		.path = path,
		.notes = notes,
		.archive = open_archive(fd),
	};
	while (unpacker.archive && !unpacker.broken) {
		struct archive_entry *entry;
		int status = libarchive.archive_read_next_header(unpacker.archive, &entry);
		if (status == ARCHIVE_EOF || is_plain_file(unpacker.archive))
			break;
		unpacker.broken = status != ARCHIVE_OK && status != ARCHIVE_WARN;
		if (!unpacker.broken && !unpack_entry(&unpacker, entry, members, err))
			return false;
	}
	if (unpacker.broken && unpacker.bytes)
		tw_note(notes, "%s is cut off or damaged; reading what it holds up to there", path);
	return true;
}
