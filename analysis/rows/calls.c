#include "analysis/rows/calls.h"

#include "decoder/events/detail.h"

#include <string.h>

#define SAME_FLAG(name) ((int)TW_SPAN_##name == (int)TICKWISE_CALL_##name)
_Static_assert(SAME_FLAG(TAIL) && SAME_FLAG(INLINED) && SAME_FLAG(SIGNAL) && SAME_FLAG(UNWOUND) &&
		       SAME_FLAG(CUT_START) && SAME_FLAG(CUT_END) && SAME_FLAG(UNCERTAIN) &&
		       SAME_FLAG(TRIGGER) && SAME_FLAG(HAS_GAP),
	       "a span's public flags are those of its row");

#define FIELD(member, type) TW_FIELD(tickwise_call_row, member, type)

void tw_call_fields(const struct tw_timeline *timeline, struct tw_fields *out)
{
	static const struct tw_field plain[TW_CALL_PLAIN_FIELDS] = {
		FIELD(id, COUNT),
		FIELD(snapshot, SMALL),
		FIELD(pid, ID),
		FIELD(tid, ID),
		FIELD(thread, TEXT),
		FIELD(depth, SMALL),
		FIELD(function, TEXT),
		FIELD(image, TEXT),
		FIELD(address, ADDRESS),
		FIELD(start, TIME),
		FIELD(end, TIME),
		FIELD(duration, TIME),
		FIELD(duration_min, TIME),
		FIELD(duration_max, TIME),
		FIELD(unit, TEXT),
		FIELD(instructions, COUNT),
		TW_FIELD_AS("flags", tickwise_call_row, flag_names, TEXT),
	};
	static const struct tw_field reported[] = { FIELD(off_cpu, TIME), FIELD(page_faults, COUNT),
						    FIELD(detail, TEXT) };
	tw_fields_add(out, plain, TW_COUNT(plain));
	tw_fields_add(out, reported, TW_COUNT(reported));
	tw_fields_add_events(out, timeline, offsetof(struct tickwise_call_row, events));
}

static void set_events(const struct tw_call_rows *rows, const struct tw_event_counts *counts,
		       struct tw_event_fields *storage, struct tickwise_call_row *row)
{
	*storage = tw_event_fields_of(rows->list->timeline, counts);
	row->off_cpu = tw_if_known(rows->finder.events->knows_off_cpu, counts->off_cpu);
	row->page_faults = storage->counts[TW_PAGE_FAULTS];
	row->events = &storage->counts[TW_PAGE_FAULTS + 1];
}

static void begin_track(struct tw_call_rows *rows, const struct tw_track *track)
{
	const struct tw_timeline *timeline = rows->list->timeline;
	rows->track = track;
	rows->finder = (struct tw_event_finder){ .events = tw_timeline_events(timeline, track) };
	rows->blank = (struct tickwise_call_row){
		.snapshot = track->snapshot + 1,
		.pid = track->thread->pid,
		.tid = track->thread->tid,
		.thread = track->thread->name,
		.unit = tw_unit_name(tw_timeline_unit(timeline)),
		.instructions = tw_if_known(tw_counts_instructions(timeline), 0),
	};
	set_events(rows, &(struct tw_event_counts){ 0 }, &rows->no_events, &rows->blank);
}

static bool set_detail(struct tw_call_rows *rows, const struct tw_span *span,
		       struct tickwise_call_row *row)
{
	struct tw_syscall_name detail = tw_show_wait(tw_wait_of(rows->finder.events, span));
	if (!*detail.text)
		return true;
	uint64_t *copy =
		tw_map_insert(&rows->details, tw_hash_bytes(detail.text, strlen(detail.text)));
	if (copy && !*copy)
		*copy = (uintptr_t)strdup(detail.text);
	row->detail = copy ? (const char *)*copy : NULL;
	return row->detail;
}

// False when memory runs out.
static inline bool fill(struct tw_call_rows *rows, const struct tw_span *span,
			struct tw_event_fields *events, struct tickwise_call_row *row)
{
	if (!tw_vec_fill(&rows->functions, (size_t)span->function + 1))
		return false;
	struct tw_function_fields *function = &rows->functions.items[span->function];
	if (!function->name)
		*function = tw_function_fields_of(rows->list->timeline, span->function);
	uint32_t flags = span->flags % TW_CALL_FLAG_SETS;
	if (flags && !*rows->flag_names[flags])
		tw_span_flags_text(flags, "|", rows->flag_names[flags]);

	*row = rows->blank;
	row->id = span->id;
	row->depth = span->depth;
	row->function_id = span->function;
	row->function = function->name;
	row->image = function->image;
	row->address = function->address;
	row->start = span->start;
	row->end = span->end;
	row->duration = span->end - span->start;
	row->duration_min = span->duration_min;
	row->duration_max = span->duration_max;
	row->instructions = tw_if_known(!rows->blank.instructions, span->instructions);
	row->flags = flags;
	row->flag_names = rows->flag_names[flags];

	struct tw_event_counts counts;
	bool found = tw_find_events(&rows->finder, span->start, span->end, &counts);
	if (!found && !tw_span_has_wait(span))
		return true;
	set_events(rows, found ? &counts : &(struct tw_event_counts){ 0 }, events, row);
	return set_detail(rows, span, row);
}

size_t tw_call_rows_read(struct tw_call_rows *rows, struct tickwise_call_row *out,
			 struct tw_event_fields *events, size_t count)
{
	struct tw_call_list *list = rows->list;
	const struct tw_span *spans;
	count = tw_call_list_next_batch(list, count, &spans);
	if (count && list->call.track != rows->track)
		begin_track(rows, list->call.track);
	for (size_t i = 0; i < count; i++)
		if (!fill(rows, &spans[i], &events[i], &out[i])) {
			list->failed = !tw_fail_memory(list->err);
			return 0;
		}
	return count;
}

void tw_call_rows_free(struct tw_call_rows *rows)
{
	tw_vec_free(&rows->functions);
	tw_map_each(slot, &rows->details)
		free((char *)slot->value);
	tw_map_free(&rows->details);
}
