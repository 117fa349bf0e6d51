#include "decoder/probe/gap_search.h"

struct gap_search {
	struct tw_probe_frames *frames;
	const struct tw_catalog *catalog;
	tw_event_list *entered;
	size_t depth, known; // the frames that may have lasted, and those that have
	uint32_t highest;    // stack pointer since the gap
	bool has_events, past_another_gap;
	// The depth of the innermost frame whose exit has been seen, or 0; and `entered->len` then.
	size_t matched, entered_at_match;
};

static uint32_t function_of(const struct gap_search *search, const struct tw_probe_event *event)
{
	uint32_t number = tw_event_function(event);
	return number < search->catalog->entries.len
		       ? search->catalog->entries.items[number].function
		       : 0;
}

// True once the search is over. An exit may be that of a later call from the same depth, so it goes
// on until the callers' exits agree too.
static bool look_at(struct gap_search *search, const struct tw_probe_event *event)
{
	enum tw_event_kind kind = tw_event_kind(event);
	bool from_library = kind == TW_EVENT_LIBRARY_RETURN, is_first = !search->has_events;
	uint32_t sp = tw_event_call_sp(event);
	if (kind == TW_EVENT_ZONE_BEGIN || kind == TW_EVENT_ZONE_END ||
	    (!is_first && tw_sp_above(sp, search->highest) <= 0))
		return false;
	search->has_events = true;
	search->highest = sp;
	for (; search->depth; search->depth--) {
		struct tw_probe_frame *frame = &search->frames->open.items[search->depth - 1];
		uint32_t function = function_of(search, event);
		if (tw_event_closes(event) &&
		    tw_probe_frame_ends(frame, sp, from_library, function) &&
		    frame->function == function) {
			if (!search->matched) {
				search->matched = search->depth;
				search->entered_at_match = search->entered->len;
			}
			if (search->past_another_gap || --search->depth <= search->known)
				return true;
			break;
		}
		if (tw_sp_above(sp, frame->sp) < 0)
			break;
		bool is_contradicted = kind == TW_EVENT_RETURN && sp == frame->sp;
		if (search->depth == search->known || (search->matched && !is_contradicted))
			return true;
		search->matched = 0;
	}
	// A probe in the caller may follow any call, so it shows a library's only as the first
	// event.
	if (tw_event_closes(event) && (!from_library || is_first) && !search->past_another_gap)
		tw_builder_check(search->frames->builder, tw_vec_push(search->entered, *event));
	return false;
}

size_t tw_search_gap(struct tw_probe_frames *frames, const struct tw_catalog *catalog,
		     struct tw_events ahead, size_t known, tw_event_list *entered)
{
	struct gap_search search = { frames, catalog, entered, .depth = frames->open.len,
				     .known = known };
	bool is_over = false;
	for (struct tw_probe_event event;
	     !is_over && search.depth && tw_events_next(&ahead, &event);) {
		is_over = tw_event_from_program(&event) && look_at(&search, &event);
		search.past_another_gap |= event.site == TW_EVENT_LOST && search.has_events;
		// The search from an earlier gap may have gone this way already.
		is_over |= search.past_another_gap && search.depth &&
			   (search.matched || frames->open.items[search.depth - 1].confirmed ||
			    search.depth == known);
	}
	if (!search.matched)
		return is_over ? search.depth : known;
	entered->len = search.entered_at_match;
	frames->open.items[search.matched - 1].confirmed = true;
	return search.matched;
}
