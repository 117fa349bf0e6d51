#include "analysis/rows/listed.h"

#include "base/cleanup.h"
#include "decoder/timeline/filter.h"

#include <inttypes.h>
#include <time.h>

#define NS_PER_SECOND 1000000000

// Makes zeroed rows, with `stored` more bytes for each.
static bool allocate(struct tw_row_list *list, size_t len, size_t row_size, size_t stored,
		     struct tw_error *err)
{
	list->rows = calloc(len + 1, row_size);
	list->storage = calloc(len * stored + 1, 1);
	list->row_size = row_size;
	list->len = len;
	return (list->rows && list->storage) || tw_fail_memory(err);
}

void tw_row_list_free(struct tw_row_list *list)
{
	free(list->rows);
	free(list->storage);
}

static void report_fields(const struct tw_timeline *timeline, enum tw_grouping grouping,
			  struct tw_fields *out)
{
#define FIELD(member, type) TW_FIELD(tickwise_report_row, member, type)
	static const struct tw_field keys[][3] = {
		[TW_BY_FUNCTION] = { FIELD(function, TEXT), FIELD(image, TEXT),
				     FIELD(address, ADDRESS) },
		[TW_BY_IMAGE] = { FIELD(image, TEXT) },
		[TW_BY_FILE] = { FIELD(file, TEXT) },
		[TW_BY_THREAD] = { FIELD(thread, TEXT), FIELD(pid, COUNT), FIELD(tid, COUNT) },
	};
	static const struct tw_field sums[] = {
		FIELD(calls, COUNT),  FIELD(self, TIME),          FIELD(total, TIME),
		FIELD(unit, TEXT),    FIELD(instructions, COUNT), FIELD(partial, BOOL),
		FIELD(off_cpu, TIME), FIELD(page_faults, COUNT),
	};
#undef FIELD
	tw_fields_add(out, keys[grouping], keys[grouping][1].name ? TW_COUNT(*keys) : 1);
	tw_fields_add(out, sums, TW_COUNT(sums));
	tw_fields_add_events(out, timeline, offsetof(struct tickwise_report_row, events));
}

static struct tickwise_report_row report_row(struct tw_timeline *timeline,
					     enum tw_grouping grouping,
					     const struct tw_group *group,
					     struct tw_event_fields *events)
{
	struct tw_function_fields function = { .address = TICKWISE_NO_ADDRESS };
	if (grouping == TW_BY_FUNCTION)
		function = tw_function_fields_of(timeline, group->function);
	const struct tw_thread *thread = grouping == TW_BY_THREAD ? group->thread : NULL;
	*events = tw_event_fields_of(timeline, &group->events);
	return (struct tickwise_report_row){
		.function = function.name,
		.image = grouping == TW_BY_IMAGE ? group->name : function.image,
		.address = function.address,
		.file = grouping == TW_BY_FILE ? group->name : NULL,
		.thread = grouping == TW_BY_THREAD ? group->name : NULL,
		.pid = tw_if_known(thread, thread ? (uint32_t)thread->pid : 0),
		.tid = tw_if_known(thread, thread ? (uint32_t)thread->tid : 0),
		.calls = group->cost.calls,
		.self = group->cost.self,
		.total = group->cost.total,
		.unit = tw_unit_name(tw_timeline_unit(timeline)),
		.instructions =
			tw_if_known(tw_counts_instructions(timeline), group->cost.instructions),
		.partial = group->partial,
		.off_cpu = tw_if_known(group->knows_off_cpu, group->events.off_cpu),
		.page_faults = events->counts[TW_PAGE_FAULTS],
		.events = &events->counts[TW_PAGE_FAULTS + 1],
	};
}

bool tw_report_rows(struct tw_timeline *timeline, const struct tw_filter *filter,
		    struct tw_group_options options, tw_time min_total, struct tw_row_list *out,
		    struct tw_error *err)
{
	tw_cleanup(tw_vec_free) tw_groups groups = { 0 };
	options.with_events = true;
	if (!tw_groups_build(timeline, filter, &options, min_total, &groups, err) ||
	    !allocate(out, groups.len, sizeof(struct tickwise_report_row),
		      sizeof(struct tw_event_fields), err))
		return false;
	report_fields(timeline, options.grouping, &out->fields);
	struct tickwise_report_row *rows = out->rows;
	struct tw_event_fields *events = out->storage;
	for (size_t i = 0; i < groups.len; i++)
		rows[i] = report_row(timeline, options.grouping, &groups.items[i], &events[i]);
	return true;
}

static const char *show_wall_time(uint64_t wall_ns, struct tw_shown *out)
{
	time_t seconds = wall_ns / NS_PER_SECOND;
	struct tm parts;
	if (!wall_ns || !gmtime_r(&seconds, &parts))
		return NULL;
	size_t len = strftime(out->text, sizeof(out->text), "%FT%T", &parts);
	snprintf(out->text + len, sizeof(out->text) - len, ".%09" PRIu64 "Z",
		 wall_ns % NS_PER_SECOND);
	return out->text;
}

static struct tickwise_snapshot_row snapshot_row(struct tw_timeline *timeline,
						 const struct tw_snapshot_summary *summary,
						 struct tw_shown *wall_time)
{
	const struct tw_recording *recording = tw_timeline_recording(timeline);
	const struct tw_snapshot *snapshot = &recording->snapshots.items[summary->index];
	const struct tw_thread *thread = tw_recording_thread(recording, snapshot->tid);
	struct tickwise_snapshot_row row = {
		.snapshot = summary->index + 1,
		.reason = tw_reason_name(snapshot->reason),
		.pid = tw_if_known(snapshot->pid > 0, snapshot->pid),
		.tid = tw_if_known(snapshot->tid > 0, snapshot->tid),
		.thread = thread && snapshot->tid > 0 ? thread->name : NULL,
		.wall_time = show_wall_time(snapshot->wall_ns, wall_time),
		.wall_ns = tw_if_known(snapshot->wall_ns, snapshot->wall_ns),
		.duration = tw_if_known(summary->duration, summary->duration),
		.history = tw_if_known(summary->decoded, summary->history),
		.unit = tw_unit_name(tw_timeline_unit(timeline)),
		.ret = snapshot->has_ret ? &snapshot->ret : NULL,
		.captured = snapshot->captured,
	};
	if (summary->function != UINT32_MAX)
		row.function = tw_function_name(tw_timeline_functions(timeline), summary->function);
	for (size_t i = 0; i < tw_snapshot_arg_count(snapshot); i++)
		row.args[i] = &snapshot->args[i];
	return row;
}

bool tw_snapshot_rows(struct tw_timeline *timeline, const struct tw_filter *filter,
		      enum tw_snapshot_order order, tw_time min_duration, struct tw_row_list *out,
		      struct tw_error *err)
{
#define FIELD(member, type) TW_FIELD(tickwise_snapshot_row, member, type)
#define ARG(number) TW_FIELD_AS("arg" #number, tickwise_snapshot_row, args[number], REGISTER)
	static const struct tw_field fields[] = {
		FIELD(snapshot, COUNT),
		FIELD(reason, TEXT),
		FIELD(pid, COUNT),
		FIELD(tid, COUNT),
		FIELD(wall_time, TEXT),
		FIELD(duration, TIME),
		FIELD(history, TIME),
		FIELD(unit, TEXT),
		ARG(0),
		ARG(1),
		FIELD(function, TEXT),
		ARG(2),
		ARG(3),
		ARG(4),
		ARG(5),
		FIELD(ret, REGISTER),
		FIELD(captured, TEXT),
	};
#undef ARG
#undef FIELD
	tw_cleanup(tw_vec_free) tw_snapshot_list list = { 0 };
	if (!tw_snapshots_list(timeline, filter, order, min_duration, &list, err) ||
	    !allocate(out, list.len, sizeof(struct tickwise_snapshot_row), sizeof(struct tw_shown),
		      err))
		return false;
	tw_fields_add(&out->fields, fields, TW_COUNT(fields));
	struct tickwise_snapshot_row *rows = out->rows;
	struct tw_shown *wall_times = out->storage;
	for (size_t i = 0; i < list.len; i++)
		rows[i] = snapshot_row(timeline, &list.items[i], &wall_times[i]);
	return true;
}

bool tw_thread_rows(const struct tw_timeline *timeline, const struct tw_filter *filter,
		    struct tw_row_list *out, struct tw_error *err)
{
	static const struct tw_field fields[] = {
		TW_FIELD(tickwise_thread_row, pid, ID),
		TW_FIELD(tickwise_thread_row, tid, ID),
		TW_FIELD(tickwise_thread_row, thread, TEXT),
		TW_FIELD(tickwise_thread_row, traced, BOOL),
	};
	const struct tw_recording *recording = tw_timeline_recording(timeline);
	if (!allocate(out, recording->threads.len, sizeof(struct tickwise_thread_row), 0, err))
		return false;
	tw_fields_add(&out->fields, fields, TW_COUNT(fields));
	struct tickwise_thread_row *rows = out->rows;
	out->len = 0;
	tw_vec_each(thread, &recording->threads)
		if (tw_thread_matches(thread, filter->thread))
			rows[out->len++] =
				(struct tickwise_thread_row){ thread->name, thread->pid,
							      thread->tid, !thread->untraced };
	return true;
}
