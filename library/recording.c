#include "library/recording.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "image/elf/debuginfod.h"
#include "library/errors.h"
#include "output/commands/coverage.h"

#include <errno.h>
#include <string.h>

#define NOTE_PREFIX "tickwise: "
// Past this, warnings that nobody takes are dropped.
#define MAX_WARNING_BYTES (1 << 20)

const char *tickwise_version(void)
{
	return TW_VERSION;
}

static ssize_t keep_warnings(void *warnings, const char *text, size_t len)
{
	if (((struct tw_buffer *)warnings)->len < MAX_WARNING_BYTES)
		tw_buffer_add(warnings, text, len);
	return len;
}

static bool add_images(struct tickwise_recording *self, const char *const *paths,
		       struct tw_error *err)
{
	for (; paths && *paths; paths++) {
		if (access(*paths, R_OK))
			return tw_fail(err, errno == ENOENT ? TW_NOT_FOUND : TW_SYSTEM,
				       "check the path", "cannot read %s, which is in `images`: %m",
				       *paths);
		if (!tw_vec_push(&self->images, strdup(*paths)) || !*tw_vec_last(&self->images))
			return tw_fail_memory(err);
	}
	self->search.paths = (const char *const *)self->images.items;
	self->search.count = self->images.len;
	return true;
}

static bool open_recording(struct tickwise_recording *self, const char *path,
			   const struct tickwise_options *given, struct tw_error *err)
{
	struct tickwise_options options;
	if (!tw_require(path, err) || !tw_import_options(given, &options, sizeof(options), err))
		return false;
	if (options.jobs > TW_MAX_JOBS)
		return tw_fail(err, TW_USAGE, "give fewer", "`jobs` can be at most %d",
			       TW_MAX_JOBS);
	if (!self)
		return tw_fail_memory(err);
	self->references = 1;
	self->search.notes = fopencookie(&self->warnings, "w",
					 (cookie_io_functions_t){ .write = keep_warnings });
	if (!self->search.notes)
		return tw_fail_memory(err);
	struct tw_decode_options decoding = { .jobs = options.jobs, .notes = self->search.notes };
	return add_images(self, options.images, err) &&
	       (!options.debuginfod ||
		tw_debuginfod_open(self->search.notes, &self->search.debuginfod, err)) &&
	       tw_recording_open(path, &self->search, &self->contents, err) &&
	       tw_timeline_open(self->contents, &decoding, &self->timeline, err);
}

struct tickwise_recording *tickwise_open(const char *path, const struct tickwise_options *options,
					 struct tickwise_error *error)
{
	struct tw_error err;
	struct tickwise_recording *self = calloc(1, sizeof(*self));
	if (open_recording(self, path, options, &err))
		return self;
	tickwise_close(self);
	tw_export_error(&err, error);
	return NULL;
}

void tickwise_close(struct tickwise_recording *recording)
{
	if (!recording || recording->references-- > 1)
		return;
	tw_timeline_close(&recording->timeline);
	tw_recording_close(&recording->contents);
	tw_debuginfod_close(&recording->search.debuginfod);
	tw_close_file(&recording->search.notes);
	tw_vec_each(path, &recording->images)
		free(*path);
	tw_vec_free(&recording->images);
	tw_buffer_free(&recording->warnings);
	free(recording->warning);
	free(recording);
}

bool tickwise_describe(struct tickwise_recording *recording, struct tickwise_info *info,
		       size_t size, struct tickwise_error *error)
{
	struct tw_error err;
	if (!tw_require(recording, &err) || !tw_require(info, &err) ||
	    !tw_check_size(size, TW_SIZE_THROUGH(tickwise_info, has_summary), sizeof(*info), &err))
		return tw_export_error(&err, error);
	const struct tw_setup *setup = &recording->contents->setup;
	for (uint32_t event = TW_PAGE_FAULTS + 1; event < setup->sampling.count; event++)
		recording->events[event - 1] = setup->sampling.events[event].name;
	struct tickwise_info whole = {
		.source = tw_source_name(setup->source),
		.unit = tw_unit_name(tw_timeline_unit(recording->timeline)),
		.clock = tw_clock_description(recording->timeline),
		.command = setup->command,
		.events = recording->events,
		.has_branches = tw_source_caps(setup->source)->has_branches,
		.has_summary = recording->contents->summary.len > 0,
	};
	memcpy(info, &whole, size);
	return true;
}

const char *tickwise_next_warning(struct tickwise_recording *recording)
{
	if (!recording)
		return NULL;
	struct tw_buffer *warnings = &recording->warnings;
	free(tw_take(recording->warning));
	flockfile(recording->search.notes);
	fflush(recording->search.notes);
	const uint8_t *end = warnings->len ? memchr(warnings->data, '\n', warnings->len) : NULL;
	if (end) {
		size_t len = end - warnings->data;
		recording->warning = strndup((const char *)warnings->data, len);
		warnings->len -= len + 1;
		memmove(warnings->data, end + 1, warnings->len);
	}
	funlockfile(recording->search.notes);
	const char *text = recording->warning;
	size_t prefix = strlen(NOTE_PREFIX);
	return text && !strncmp(text, NOTE_PREFIX, prefix) ? text + prefix : text;
}

bool tickwise_parse_time(struct tickwise_recording *recording, const char *text, int64_t *time,
			 struct tickwise_error *error)
{
	struct tw_error err;
	struct tw_duration duration;
	return (tw_require(recording, &err) && tw_require(text, &err) && tw_require(time, &err) &&
		tw_parse_duration(text, &duration, &err) &&
		tw_duration_in(duration, tw_timeline_unit(recording->timeline), time, &err)) ||
	       tw_export_error(&err, error);
}
