#include "library/selection.h"

#include "analysis/profile/groups.h"
#include "decoder/timeline/resolve.h"
#include "library/errors.h"
#include "output/commands/summary.h"

#include <string.h>

#define TABLE(name) (1U << TICKWISE_##name)
#define OF_TRACE (TABLE(CALLS) | TABLE(BRANCHES) | TABLE(REPORT))

// Choices are in the order of their enums.
static const struct {
	const char *name, *orders;
} tables[] = {
	[TICKWISE_THREADS] = { "threads", "" },
	[TICKWISE_SNAPSHOTS] = { "snapshots", "snapshot, duration, history" },
	[TICKWISE_CALLS] = { "calls", "start, duration, self, instructions" },
	[TICKWISE_BRANCHES] = { "branches", "" },
	[TICKWISE_REPORT] = { "the report", "self, total, calls, instructions, function" },
};
#define GROUPINGS "function, image, file, thread"

// Refuses the fields that the table cannot honour. `trace_for` becomes the name of one that a
// summary cannot serve, if any is set.
static bool check_fields(const struct tickwise_query *query, enum tickwise_table table,
			 const char **trace_for, struct tw_error *err)
{
	const struct {
		const char *name;
		bool set;
		unsigned tables;
		bool needs_trace;
	} fields[] = {
		{ "snapshot", query->snapshot, OF_TRACE | TABLE(SNAPSHOTS), true },
		{ "thread", query->thread, OF_TRACE | TABLE(SNAPSHOTS) | TABLE(THREADS), true },
		{ "from", query->from, OF_TRACE, true },
		{ "until", query->until, OF_TRACE, true },
		{ "function", query->function, OF_TRACE, false },
		{ "call", query->call, OF_TRACE, true },
		{ "min_duration", query->min_duration,
		  TABLE(CALLS) | TABLE(REPORT) | TABLE(SNAPSHOTS), false },
		{ "levels", query->levels, TABLE(CALLS), true },
		{ "sort", query->sort, TABLE(CALLS) | TABLE(REPORT) | TABLE(SNAPSHOTS), false },
		{ "by", query->by, TABLE(REPORT), query->by && !strcmp(query->by, "thread") },
		{ "inlined", query->inlined, OF_TRACE, true },
		{ "lines", query->lines, TABLE(BRANCHES), true },
	};
	for (size_t i = 0; i < TW_COUNT(fields); i++) {
		if (fields[i].set && !(fields[i].tables >> table & 1))
			return tw_fail(err, TW_USAGE, "leave it out", "`%s` does not apply to %s",
				       fields[i].name, tables[table].name);
		if (fields[i].set && fields[i].needs_trace)
			*trace_for = fields[i].name;
	}
	if (query->from < 0 || query->until < 0 || query->min_duration < 0)
		return tw_fail(err, TW_USAGE, "", "a time in the query is negative");
	return query->call >= TICKWISE_SLOWEST_CALL ||
	       tw_fail(err, TW_USAGE, "give an id, or choose the trigger calls or the slowest",
		       "`call` names no call");
}

static bool choose(const char *field, const char *given, const char *choices, unsigned *out,
		   struct tw_error *err)
{
	for (const char *at = choices; given; ++*out) {
		size_t len = strcspn(at, ",");
		if (len == strlen(given) && !strncmp(at, given, len))
			break;
		if (!at[len]) {
			tw_error_set(err, TW_USAGE, "", "`%s` cannot be '%s'", field, given);
			tw_error_remedy(err, "choose one of: %s", choices);
			return false;
		}
		at += len + strlen(", ");
	}
	return true;
}

static bool choose_summary(struct tw_selection *selection, const char *trace_for,
			   struct tw_error *err)
{
	bool report = selection->table == TICKWISE_REPORT;
	char what[32] = "this table";
	if (report && trace_for)
		snprintf(what, sizeof(what), "`%s`", trace_for);
	struct tw_trace_need need = {
		.what = report && !trace_for ? NULL : what,
		.remedy = "read the report of the whole run, or record with a trigger too",
		.is_expected = !report,
	};
	return !(OF_TRACE >> selection->table & 1) ||
	       tw_choose_summary(&selection->query, need, err);
}

static enum tw_call_filter call_filter(int64_t call)
{
	if (call < 0)
		return call == TICKWISE_SLOWEST_CALL ? TW_CALL_SLOWEST : TW_CALL_TRIGGER;
	return call ? TW_CALL_ID : TW_CALL_ANY;
}

bool tw_selection_make(struct tickwise_recording *recording, enum tickwise_table table,
		       const struct tickwise_query *given, struct tw_selection *out,
		       struct tw_error *err)
{
	struct tickwise_query query;
	const char *trace_for = NULL;
	if ((size_t)table >= TW_COUNT(tables))
		return tw_fail(err, TW_USAGE, "", "this release has no table %d", (int)table);
	if (!tw_import_options(given, &query, sizeof(query), err) ||
	    !check_fields(&query, table, &trace_for, err) ||
	    !choose("sort", query.sort, tables[table].orders, &out->order, err) ||
	    !choose("by", query.by, GROUPINGS, &out->grouping, err))
		return false;
	if ((query.thread && !(out->thread = strdup(query.thread))) ||
	    (query.function && !(out->function = strdup(query.function))))
		return tw_fail_memory(err);
	out->table = table;
	out->lines = query.lines;

	out->query = (struct tw_query){
		.timeline = recording->timeline,
		.search = &recording->search,
		.filter = { .snapshot = TW_MIN(query.snapshot, UINT32_MAX),
			    .thread = out->thread,
			    .from = query.from,
			    .until = query.until,
			    .function = out->function,
			    .call = call_filter(query.call),
			    .call_id = TW_MAX(query.call, 0),
			    .inlined = query.inlined },
		.unit = tw_timeline_unit(recording->timeline),
		.max_depth = TW_MIN(query.levels - 1, UINT32_MAX),
		.min_duration = query.min_duration,
		.limit = query.limit,
		.chose_slowest = query.call == TICKWISE_SLOWEST_CALL,
	};
	return choose_summary(out, trace_for, err) &&
	       tw_timeline_resolve(recording->timeline, &out->query.filter, err) &&
	       tw_check_summary_has_function(&out->query, err);
}

void tw_selection_free(struct tw_selection *selection)
{
	free(selection->thread);
	free(selection->function);
}
