#include "recording/bundle/bundle.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/map.h"
#include "base/on_demand.h"
#include "base/progress.h"
#include "image/dwarf/source.h"
#include "recording/cache/kernel.h"
#include "recording/cache/sudo.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#define STEP_BYTES (4 << 20)
#define MAX_MISSING_NOTED 20

#define FUNCTIONS(X) \
	X(archive_entry_free) \
	X(archive_entry_new) \
	X(archive_entry_set_mode) \
	X(archive_entry_set_pathname) \
	X(archive_entry_set_size) \
	X(archive_entry_xattr_add_entry) \
	X(archive_errno) \
	X(archive_write_add_filter_zstd) \
	X(archive_write_close) \
	X(archive_write_data) \
	X(archive_write_free) \
	X(archive_write_header) \
	X(archive_write_new) \
	X(archive_write_open_fd) \
	X(archive_write_set_bytes_in_last_block) \
	X(archive_write_set_format_pax) \
	X(archive_write_set_options)
TW_ON_DEMAND(libarchive, "libarchive.so.13", "libarchive", FUNCTIONS)

struct bundle_file {
	char *name;
	const uint8_t *bytes;
	size_t len;
	struct tw_mapped mapped; // only a debug file is mapped here
};

struct bundle_writer {
	const char *path;
	TW_VEC(struct bundle_file) files;
	struct tw_map debug_files; // by inode: many images may share one
	uint64_t total, done;
	struct tw_output output;
	struct archive *archive;
	struct tw_progress progress;
};

static void file_free(struct bundle_file *file)
{
	free(file->name);
	tw_file_unmap(&file->mapped);
}

static void bundle_free(struct bundle_writer *bundle)
{
	tw_progress_end(&bundle->progress);
	if (bundle->archive)
		libarchive.archive_write_free(bundle->archive);
	tw_output_discard(&bundle->output);
	tw_vec_each(file, &bundle->files)
		file_free(file);
	tw_vec_free(&bundle->files);
	tw_map_free(&bundle->debug_files);
}

// Takes ownership of `file`, also on failure.
static bool add_file(struct bundle_writer *bundle, struct bundle_file file, struct tw_error *err)
{
	bundle->total += file.len;
	if (file.name && tw_vec_push(&bundle->files, file))
		return true;
	file_free(&file);
	return tw_fail_memory(err);
}

static bool add_debug_file(struct bundle_writer *bundle, const struct tw_object *object,
			   const char *path, const char *leaf, struct tw_error *err)
{
	struct stat status;
	if (stat(path, &status))
		return tw_fail_errno(err, "cannot read %s", path);
	const uint64_t identity[] = { status.st_dev, status.st_ino };
	uint64_t *listed =
		tw_map_insert(&bundle->debug_files, tw_hash_bytes(identity, sizeof(identity)));
	if (!listed || (*listed)++)
		return listed || tw_fail_memory(err);
	struct tw_mapped mapped;
	return tw_file_map(path, TW_MAX_IMAGE_BYTES, &mapped, err) &&
	       add_file(bundle,
			(struct bundle_file){ tw_object_member_name(object, leaf), mapped.data,
					      mapped.len, mapped },
			err);
}

static bool add_image(struct bundle_writer *bundle, const struct tw_object *object,
		      struct tw_image *image, struct tw_error *err)
{
	struct bundle_file file = { .name = tw_object_member_name(object, NULL) };
	file.bytes = tw_image_bytes(image, &file.len);
	if (!add_file(bundle, file, err))
		return false;
	tw_cleanup(tw_vec_free) tw_debug_parts parts = { 0 };
	if (!tw_image_debug_parts(image, &parts))
		return tw_fail_memory(err);
	tw_vec_each(part, &parts)
		if (!add_debug_file(bundle, object, part->path, part->leaf, err))
			return false;
	return true;
}

static bool collect_files(struct bundle_writer *bundle, const struct tw_recording *recording,
			  FILE *notes, struct tw_bundle_counts *packed, struct tw_error *err)
{
	// The recording comes first, so that a truncated bundle still has it.
	struct bundle_file first = {
		strdup("./perf.data"), recording->file.data, recording->file.len, { 0 }
	};
	if (!add_file(bundle, first, err))
		return false;
	tw_vec_each(dump, &recording->jitdumps) {
		struct bundle_file file = { tw_jitdump_member_name(dump->name), dump->file.data,
					    .len = dump->file.len };
		if (!add_file(bundle, file, err))
			return false;
	}
	for (size_t i = 0; recording->kcore && i < TW_KCORE_FILES; i++) {
		const struct tw_mapped *copy = &recording->kcore->files[i];
		struct bundle_file file = { tw_asprintf("./" TW_KCORE_FOLDER "/%s",
							tw_kcore_file_name(i)),
					    copy->data, .len = copy->len };
		if (!add_file(bundle, file, err))
			return false;
	}
	packed->images += recording->kcore != NULL;
	tw_vec_each(object, &recording->objects) {
		// Of the kernel's objects, only a vmlinux is a file of its own.
		if ((*object)->anonymous ||
		    ((*object)->is_kernel &&
		     (!(*object)->build_id.len || !recording->setup.pt.follows_kernel)))
			continue;
		struct tw_image *image = (*object)->load(*object);
		if (image && !add_image(bundle, *object, image, err))
			return false;
		packed->images += image != NULL;
		if (!image && packed->missing++ < MAX_MISSING_NOTED)
			tw_note(notes, "%s is missing, and is left out", (*object)->name);
	}
	packed->debug_files = bundle->debug_files.len;
	if (bundle->total > TW_MAX_DECOMPRESSED_BYTES || bundle->files.len > TW_MAX_ARCHIVE_ENTRIES)
		return tw_fail(err, TW_LIMIT,
			       "copy the recording as it is, and ~/.debug with it for --images",
			       "the bundle would hold %s in %s files, past the limit of %s in %s",
			       tw_show_size(bundle->total).text,
			       tw_show_count(bundle->files.len).text,
			       tw_show_size(TW_MAX_DECOMPRESSED_BYTES).text,
			       tw_show_count(TW_MAX_ARCHIVE_ENTRIES).text);
	return true;
}

static bool fail_archive(const struct bundle_writer *bundle, struct tw_error *err)
{
	errno = libarchive.archive_errno(bundle->archive) > 0
			? libarchive.archive_errno(bundle->archive)
			: EIO;
	return tw_fail_errno(err, "cannot write %s", bundle->path);
}

static bool write_header(struct bundle_writer *bundle, const struct bundle_file *file)
{
	struct archive_entry *entry = libarchive.archive_entry_new();
	if (!entry)
		return false;
	libarchive.archive_entry_set_pathname(entry, file->name);
	libarchive.archive_entry_set_mode(entry, AE_IFREG | 0600);
	libarchive.archive_entry_set_size(entry, file->len);
	struct tw_shown checksum = tw_member_checksum(crc32_z(0, file->bytes, file->len));
	libarchive.archive_entry_xattr_add_entry(entry, TW_MEMBER_CHECKSUM, checksum.text,
						 strlen(checksum.text));
	int status = libarchive.archive_write_header(bundle->archive, entry);
	libarchive.archive_entry_free(entry);
	return status == ARCHIVE_OK;
}

static bool write_file(struct bundle_writer *bundle, const struct bundle_file *file)
{
	if (!write_header(bundle, file))
		return false;
	for (size_t at = 0; at < file->len; at += STEP_BYTES) {
		ssize_t len = TW_MIN(file->len - at, STEP_BYTES);
		if (libarchive.archive_write_data(bundle->archive, file->bytes + at, len) != len)
			return false;
		tw_progress_update(&bundle->progress, bundle->done += len);
	}
	return true;
}

static bool write_files(struct bundle_writer *bundle, struct tw_error *err)
{
	struct archive *archive = bundle->archive = libarchive.archive_write_new();
	if (!archive)
		return tw_fail_memory(err);
	// The SCHILY option is for GNU tar, which warns about libarchive's own xattr headers.
	if (libarchive.archive_write_add_filter_zstd(archive) ||
	    libarchive.archive_write_set_format_pax(archive) ||
	    libarchive.archive_write_set_options(archive, "pax:xattrheader=SCHILY") ||
	    libarchive.archive_write_set_bytes_in_last_block(archive, 1) ||
	    libarchive.archive_write_open_fd(archive, fileno(bundle->output.stream)))
		return fail_archive(bundle, err);
	tw_vec_each(file, &bundle->files)
		if (!write_file(bundle, file))
			return fail_archive(bundle, err);
	return !libarchive.archive_write_close(archive) || fail_archive(bundle, err);
}

bool tw_bundle_write(const struct tw_recording *recording, const char *path, FILE *notes,
		     struct tw_bundle_counts *packed, struct tw_error *err)
{
	tw_cleanup(bundle_free) struct bundle_writer bundle = { .path = path };
	*packed = (struct tw_bundle_counts){ 0 };
	if (!load_libarchive(err) || !tw_output_open(path, &bundle.output, err) ||
	    !collect_files(&bundle, recording, notes, packed, err))
		return false;
	tw_sudo_chown(fileno(bundle.output.stream));
	bundle.progress = tw_progress_begin(notes, "packing", bundle.total);
	return write_files(&bundle, err) && tw_output_commit(&bundle.output, err);
}
