// flow_reader.c: the reader for recordings that hold branches.
#include "decoder/spans/reader.h"

#include "base/cleanup.h"
#include "decoder/callstack/follow.h"

struct flow_reader {
	struct tw_reader reader;
	const struct tw_recording *recording;
	struct tw_flow *flow;
	struct tw_functions *functions;
};

struct walk {
	struct tw_follower follower;
	const struct tw_time_range *next;
};

static bool on_begin(void *context, const struct tw_track *track, struct tw_error *err)
{
	(void)track, (void)err;
	struct walk *walk = context;
	return tw_follower_begin(&walk->follower, walk->next++);
}

static bool on_branches(void *context, const struct tw_branch_batch *batch, struct tw_error *err)
{
	(void)err;
	return tw_follow(&((struct walk *)context)->follower, batch);
}

static bool on_end(void *context, const struct tw_track *track, const struct tw_totals *totals,
		   struct tw_error *err)
{
	(void)track, (void)err;
	return tw_follower_end(&((struct walk *)context)->follower, totals);
}

static bool walk_flow(struct tw_reader *reader, const struct tw_time_range *ranges, size_t count,
		      bool inlined, struct tw_builder *builder, struct tw_error *err)
{
	struct flow_reader *self = (struct flow_reader *)reader;
	struct walk walk = {
		.follower.away = { .origin = reader->origin, .timed = reader->unit == TW_UNIT_NS },
		.next = ranges,
	};
	struct tw_flow_sink sink = { &walk, on_begin, on_branches, on_end };
	bool done = tw_follower_init(&walk.follower, self->functions, inlined, builder, err) &&
		    tw_flow_walk(self->flow, ranges, count,
				 inlined ? TW_DETAIL_BRANCHES : TW_DETAIL_CALLS, &sink, err);
	tw_inlines_advise(&walk.follower.inlines);
	tw_follower_free(&walk.follower);
	return done;
}

static bool add_zones(struct tw_reader *reader, struct tw_error *err)
{
	struct flow_reader *self = (struct flow_reader *)reader;
	tw_vec_each(object, &self->recording->objects) {
		struct tw_image *image = (*object)->load(*object);
		uint32_t count = 0, function;
		const struct tw_symbol *symbols = image ? tw_image_symbols(image, &count) : NULL;
		for (uint32_t i = 0; i < count; i++) {
			enum tw_place_kind kind;
			const char *zone = tw_zone_of_marker(symbols[i].name, &kind);
			if (zone && !tw_functions_add_named(self->functions, zone, &function, err))
				return false;
		}
	}
	return true;
}

static void close_reader(struct tw_reader *reader)
{
	free(reader);
}

bool tw_flow_reader_open(const struct tw_recording *recording, struct tw_flow *flow,
			 struct tw_functions *functions, struct tw_reader **out,
			 struct tw_error *err)
{
	struct flow_reader *self = malloc(sizeof(*self));
	if (!self)
		return tw_fail_memory(err);
	*self = (struct flow_reader){
		.reader = { .origin = tw_flow_origin(flow),
			    .unit = tw_flow_unit(flow),
			    .walk = walk_flow,
			    .add_zones = add_zones,
			    .close = close_reader },
		.recording = recording,
		.flow = flow,
		.functions = functions,
	};
	self->reader.tracks = tw_flow_tracks(flow, &self->reader.track_count);
	*out = &self->reader;
	return true;
}
