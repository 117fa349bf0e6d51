#include "recording/reader/recording.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "recording/reader/parse.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

// `perf record --kcore` makes a folder, with the recording inside.
static bool map_file(const char *path, struct tw_mapped *file, struct timespec *written,
		     struct tw_error *err)
{
	char inside[PATH_MAX];
	struct stat status = { 0 };
	if (snprintf(inside, sizeof(inside), "%s/data", path) < PATH_MAX && !stat(inside, &status))
		path = inside;
	else if (stat(path, &status) && errno == ENOENT)
		return tw_fail(err, TW_NOT_FOUND,
			       "check the path, or make a recording with `tickwise run`",
			       "cannot read %s: %m", path);
	*written = status.st_mtim;
	return tw_file_map(path, TW_MAX_FILE_BYTES, file, err);
}

// Maps the first member that is a recording, if there is one, in place of the bundle.
static bool map_member(const tw_members *members, struct tw_mapped *file, struct tw_error *err)
{
	tw_vec_each(member, members) {
		uint8_t magic[8];
		if (pread(member->fd, magic, sizeof(magic), 0) == sizeof(magic) &&
		    tw_is_perf_data(magic, sizeof(magic))) {
			tw_file_unmap(file);
			return tw_file_map(member->path, TW_MAX_FILE_BYTES, file, err);
		}
	}
	return true;
}

static bool refuse(const char *path, const struct tw_mapped *file, bool is_archive,
		   struct tw_error *err)
{
	static const uint8_t psb[] = { 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82 };
	const char *remedy =
		"give a recording by `tickwise run` or by `perf record -e intel_pt//u`";
	if (!file->len)
		return tw_fail(err, TW_BAD_INPUT, remedy, "%s is empty", path);
	if (is_archive)
		return tw_fail(
			err, TW_BAD_INPUT,
			"if it is a `perf archive`, give it with --images beside the recording",
			"%s is an archive that holds no recording", path);
	if (file->len >= 8 && !memcmp(file->data, "2ELIFREP", 8))
		return tw_fail(err, TW_BAD_INPUT, remedy,
			       "%s is from a big-endian machine, so it holds no Intel PT trace",
			       path);
	if (file->len >= sizeof(psb) && !memcmp(file->data, psb, sizeof(psb)))
		remedy =
			"it looks like a bare trace: make a recording of it with `tickwise import`";
	return tw_fail(err, TW_BAD_INPUT, remedy, "%s is not a perf.data file or a bundle", path);
}

bool tw_recording_open(const char *path, const struct tw_search *search, struct tw_recording **out,
		       struct tw_error *err)
{
	struct tw_opened *opened = calloc(1, sizeof(*opened));
	tw_cleanup(tw_recording_close) struct tw_recording *recording = (void *)opened;
	if (!opened || !(recording->path = strdup(path)))
		return tw_fail_memory(err);
	FILE *notes = search ? search->notes : NULL;
	struct tw_mapped *file = &opened->file;
	struct timespec written;
	tw_cleanup(tw_members_free) tw_members members = { 0 };
	if (!map_file(path, file, &written, err))
		return false;
	if (file->len && !tw_is_perf_data(file->data, file->len)) {
		// A bundle's own time says nothing about the files of this machine.
		written = (struct timespec){ 0 };
		if (!tw_archive_unpack(path, notes, &members, err) ||
		    !map_member(&members, file, err))
			return false;
	}
	if (!tw_is_perf_data(file->data, file->len))
		return refuse(path, file, members.len, err);
	if (!tw_objects_create(search, &members, written, &opened->objects, err) ||
	    !tw_intake_file(opened, notes, err))
		return false;
	*out = tw_take(recording);
	return true;
}

void tw_recording_close(struct tw_recording **recording)
{
	struct tw_recording *self = tw_take(*recording);
	struct tw_opened *opened = (struct tw_opened *)self;
	if (!self)
		return;
	tw_vec_each(stream, &self->streams)
		tw_vec_free(&stream->pieces);
	tw_vec_each(thread, &self->threads) {
		tw_vec_free(&thread->switches);
		tw_vec_free(&thread->holds);
	}
	tw_vec_each(cpu, &self->cpus)
		tw_vec_free(&cpu->switches);
	tw_vec_each(space, &opened->spaces)
		tw_space_destroy(space);
	tw_objects_destroy(&opened->objects);
	tw_vec_each(copy, &opened->copies)
		free(*copy);
	void *vectors[] = { &self->snapshots, &self->streams,  &self->threads,
			    &self->cpus,      &self->objects,  &self->blobs,
			    &opened->spaces,  &opened->copies, &opened->clock };
	for (size_t i = 0; i < TW_COUNT(vectors); i++)
		tw_vec_free(vectors[i]);
	tw_file_unmap(&opened->file);
	free((char *)self->path);
	free(opened);
}

const uint8_t *tw_recording_bytes(const struct tw_recording *recording, size_t *len)
{
	const struct tw_opened *opened = (const struct tw_opened *)recording;
	*len = opened->file.len;
	return opened->file.data;
}

static int compare_tid(const void *tid, const void *thread)
{
	return TW_COMPARE(*(const int32_t *)tid, ((const struct tw_thread *)thread)->tid);
}

const struct tw_thread *tw_recording_thread(const struct tw_recording *recording, int32_t tid)
{
	if (!recording->threads.len)
		return NULL;
	return bsearch(&tid, recording->threads.items, recording->threads.len,
		       sizeof(struct tw_thread), compare_tid);
}

uint64_t tw_recording_wall_ns(const struct tw_recording *recording, uint64_t time)
{
	const struct tw_opened *opened = (const struct tw_opened *)recording;
	const struct tw_clock_pair *pair = opened->clock.items;
	if (!opened->clock.len)
		return 0;
	// The last pair that is not later, or else the first.
	for (size_t count = opened->clock.len; count > 1; count -= count / 2)
		if (pair[count / 2].time <= time)
			pair += count / 2;
	bool real_clock = recording->unit == TW_UNIT_NS && pair->wall_ns;
	return pair->wall_ns + (real_clock ? time - pair->time : 0);
}
