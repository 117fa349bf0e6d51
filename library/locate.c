/* locate.c: looks up the function and the source line of an address. */
#include "library/errors.h"
#include "library/recording.h"

#include <inttypes.h>
#include <string.h>

static bool check_arguments(const struct tickwise_recording *recording,
			    const struct tickwise_location *location, size_t size,
			    struct tw_error *err)
{
	return tw_require(recording, err) && tw_require(location, err) &&
	       tw_check_size(size, TW_SIZE_THROUGH(tickwise_location, line), sizeof(*location),
			     err);
}

static void describe(struct tw_image *image, uint64_t address, struct tickwise_location *out,
		     size_t size)
{
	struct tickwise_location whole = { tw_image_name(image), address,
					   .line = TICKWISE_UNKNOWN };
	uint32_t count, symbol = tw_image_symbol_at(image, address);
	if (symbol != TW_NO_SYMBOL) {
		whole.function = tw_image_symbol_name(image, symbol);
		whole.offset = address - tw_image_symbols(image, &count)[symbol].address;
	}
	struct tw_line line;
	if (tw_image_line_at(image, address, &line) && line.file) {
		whole.file = line.file;
		whole.line = line.line;
	}
	uint64_t end;
	const struct tw_inlined *inlined = tw_image_inlined_at(image, address, &end);
	whole.inlined = inlined ? inlined->name : NULL;
	memcpy(out, &whole, size);
}

// As in the decoder, trace that has no times is taken to have run under the last mappings.
static uint64_t perf_time(const struct tickwise_recording *recording, tw_time time)
{
	const struct tw_setup *setup = &recording->contents->setup;
	if (tw_source_caps(setup->source)->has_branches && !(setup->conv.mult && setup->pt.tsc))
		return UINT64_MAX - 1;
	return tw_timeline_origin(recording->timeline) + time / TW_TIME_SCALE;
}

static bool find_mapped(const struct tickwise_recording *recording, uint32_t tid, int64_t time,
			uint64_t address, struct tw_location *out, struct tw_error *err)
{
	const struct tw_thread *thread = tw_recording_thread(recording->contents, tid);
	if (!thread || !thread->space)
		return tw_fail(err, TW_NOT_FOUND, "the table of threads lists them",
			       "there is no thread %u", tid);
	uint64_t until, at = perf_time(recording, TW_MAX(time, 0));
	*out = tw_view_locate(tw_space_view(thread->space, at, &until), address);
	if (!out->mapping)
		return tw_fail(err, TW_NOT_FOUND, "", "thread %u had no code at %#" PRIx64, tid,
			       address);
	return out->image ||
	       tw_fail(err, TW_UNAVAILABLE, "name its file, or its folder, in `images`",
		       "%#" PRIx64 " is in %s, which is missing", address,
		       out->mapping->object->name);
}

bool tickwise_locate(struct tickwise_recording *recording, uint32_t tid, int64_t time,
		     uint64_t address, struct tickwise_location *location, size_t size,
		     struct tickwise_error *error)
{
	struct tw_error err;
	struct tw_location found;
	if (!check_arguments(recording, location, size, &err) ||
	    !find_mapped(recording, tid, time, address, &found, &err))
		return tw_export_error(&err, error);
	describe(found.image, found.address, location, size);
	return true;
}

static bool find_image(const struct tw_recording *recording, const char *name, uint64_t address,
		       struct tw_image **out, struct tw_error *err)
{
	*out = NULL;
	tw_vec_each(object, &recording->objects) {
		struct tw_image *image =
			strcmp((*object)->name, name) ? NULL : (*object)->load(*object);
		if (!image || tw_image_symbol_at(image, address) == TW_NO_SYMBOL)
			continue;
		if (*out && *out != image)
			return tw_fail(err, TW_UNAVAILABLE, "look it up by thread and time",
				       "several versions of %s have code at %#" PRIx64, name,
				       address);
		*out = image;
	}
	return *out || tw_fail(err, TW_NOT_FOUND, "give the `image` and the `address` of a row",
			       "no image named %s has code at %#" PRIx64, name, address);
}

bool tickwise_locate_in_image(struct tickwise_recording *recording, const char *image,
			      uint64_t address, struct tickwise_location *location, size_t size,
			      struct tickwise_error *error)
{
	struct tw_error err;
	struct tw_image *found;
	if (!check_arguments(recording, location, size, &err) || !tw_require(image, &err) ||
	    !find_image(recording->contents, image, address, &found, &err))
		return tw_export_error(&err, error);
	describe(found, address, location, size);
	return true;
}
