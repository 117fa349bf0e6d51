#include "recording/reader/recording.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "base/sort.h"
#include "base/wording.h"
#include "recording/cache/kernel.h"
#include "recording/format/packets.h"
#include "recording/format/perf.h"
#include "recording/reader/parse.h"
#include "recording/reader/steps.h"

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
		return tw_fail(
			err, TW_NOT_FOUND,
			TW_CLI_OR_LIBRARY("check the path, or make a recording with `tickwise run`",
					  "check the path"),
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
	const char *remedy = TW_CLI_OR_LIBRARY(
		"give a recording by `tickwise run` or by `perf record -e intel_pt//u`",
		"give a recording by tickwise, or one of Intel PT by perf");
	if (!file->len)
		return tw_fail(err, TW_BAD_INPUT, remedy, "%s is empty", path);
	if (is_archive)
		return tw_fail(
			err, TW_BAD_INPUT,
			TW_CLI_OR_LIBRARY(
				"if it is a `perf archive`, give it with --images beside the recording",
				"if it is a `perf archive`, open the recording, and give this in `images`"),
			"%s is an archive that holds no recording", path);
	if (file->len >= 8 && !memcmp(file->data, "2ELIFREP", 8))
		return tw_fail(err, TW_BAD_INPUT, remedy,
			       "%s is from a big-endian machine, so it holds no Intel PT trace",
			       path);
	if (tw_last_psb(file->data, TW_MIN(file->len, TW_PSB_BYTES)))
		remedy = TW_CLI_OR_LIBRARY(
			"it looks like a bare trace: make a recording of it with `tickwise import`",
			"it looks like a bare trace, which must be imported first");
	return tw_fail(err, TW_BAD_INPUT, remedy, "%s is not a perf.data file or a bundle", path);
}

bool tw_recording_open(const char *path, const struct tw_search *search, struct tw_recording **out,
		       struct tw_error *err)
{
	tw_cleanup(tw_recording_close) struct tw_recording *recording =
		calloc(1, sizeof(*recording));
	if (!recording || !(recording->path = strdup(path)))
		return tw_fail_memory(err);
	FILE *notes = search ? search->notes : NULL;
	struct tw_mapped *file = &recording->file;
	struct timespec written;
	tw_cleanup(tw_members_free) tw_members members = { 0 };
	if (!map_file(path, file, &written, err))
		return false;
	if (file->len && !tw_is_perf_data(file->data, file->len)) {
		// A bundle's mtime cannot show that a file on this machine is unchanged.
		written = (struct timespec){ 0 };
		if (!tw_archive_unpack(path, notes, &members, err) ||
		    !map_member(&members, file, err))
			return false;
	}
	if (!tw_is_perf_data(file->data, file->len))
		return refuse(path, file, members.len, err);
	if (!tw_object_table_create(search, &members, written, &recording->object_table, err) ||
	    !tw_parse_recording(recording, notes, err))
		return false;
	*out = tw_take(recording);
	return true;
}

void tw_recording_close(struct tw_recording **recording)
{
	struct tw_recording *self = tw_take(*recording);
	if (!self)
		return;
	tw_vec_each(stream, &self->streams)
		tw_vec_free(&stream->pieces);
	tw_vec_each(thread, &self->threads) {
		tw_vec_free(&thread->switches);
		tw_vec_free(&thread->holds);
		tw_vec_free(&thread->samples);
		tw_vec_free(&thread->kernel_events);
		tw_vec_free(&thread->unsampled);
		tw_vec_free(&thread->areas);
	}
	tw_vec_each(cpu, &self->cpus)
		tw_vec_free(&cpu->switches);
	tw_vec_each(space, &self->spaces)
		tw_space_destroy(space);
	tw_space_destroy(&self->kernel);
	tw_object_table_destroy(&self->object_table);
	tw_kcore_close(&self->kcore);
	tw_vec_each(dump, &self->jitdumps)
		tw_file_unmap(&dump->file);
	tw_vec_free(&self->jitdumps);
	tw_vec_each(copy, &self->copies)
		free(*copy);
	void *vectors[] = { &self->snapshots, &self->streams,  &self->threads, &self->cpus,
			    &self->objects,   &self->blobs,    &self->spaces,  &self->copies,
			    &self->clock,     &self->omissions };
	for (size_t i = 0; i < TW_COUNT(vectors); i++)
		tw_vec_free(vectors[i]);
	tw_buffer_free(&self->summary);
	tw_file_unmap(&self->file);
	free((char *)self->path);
	free(self);
}

void tw_recording_settle_vmlinux(const struct tw_recording *recording, bool fits, FILE *notes)
{
	struct tw_recording *self = (struct tw_recording *)recording;
	self->untested_vmlinux = NULL;
	self->setup.pt.follows_kernel = fits;
	if (fits)
		tw_note_vmlinux(notes);
	else
		tw_note(notes,
			"the kernel had patched itself too much for its vmlinux to fit the trace, so it shows as [kernel]; "
			"record with `perf record --kcore`%s",
			TW_CLI_OR_LIBRARY(", or give --vmlinux to accept the gaps", ""));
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
	if (!recording->clock.len)
		return 0;
	// The last pair that is not later, or else the first.
	size_t count = tw_vec_count_up_to(&recording->clock, time);
	const struct tw_clock_pair *pair = &recording->clock.items[count ? count - 1 : 0];
	bool real_clock = recording->unit == TW_UNIT_NS && pair->wall_ns;
	return pair->wall_ns + (real_clock ? time - pair->time : 0);
}
