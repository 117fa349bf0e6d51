#include "analysis/rows/branches.h"

#define SAME_KIND(name) ((int)TW_BRANCH_##name == (int)TICKWISE_BRANCH_##name)
_Static_assert(SAME_KIND(CALL) && SAME_KIND(RETURN) && SAME_KIND(JUMP) && SAME_KIND(TAKEN) &&
		       SAME_KIND(NOT_TAKEN) && SAME_KIND(SYSCALL) && SAME_KIND(INTERRUPT) &&
		       SAME_KIND(RESUME) && SAME_KIND(GAP),
	       "a branch's kind is that of its row");

#define FIELD(member, type) TW_FIELD(tickwise_branch_row, member, type)

void tw_branch_fields(bool lines, struct tw_fields *out)
{
	static const struct tw_field timed[TW_BRANCH_TIMED_FIELDS] = {
		FIELD(snapshot, SMALL), FIELD(tid, ID),        FIELD(time, TIME),
		FIELD(time_min, TIME),  FIELD(time_max, TIME),
	};
	static const struct tw_field located[] = {
		FIELD(unit, TEXT),        TW_FIELD_AS("kind", tickwise_branch_row, kind_name, TEXT),
		FIELD(from, ADDRESS),     FIELD(to, ADDRESS),
		FIELD(from_symbol, TEXT), FIELD(to_symbol, TEXT),
	};
	static const struct tw_field source[] = { FIELD(from_file, TEXT), FIELD(from_line, COUNT),
						  FIELD(to_file, TEXT), FIELD(to_line, COUNT) };
	tw_fields_add(out, timed, TW_COUNT(timed));
	tw_fields_add(out, located, TW_COUNT(located));
	tw_fields_add(out, source, lines ? TW_COUNT(source) : 0);
}

const char *tw_branch_kind_name(enum tickwise_branch_kind kind)
{
	static const char *const names[] = {
		[TICKWISE_BRANCH_CALL] = "call",
		[TICKWISE_BRANCH_RETURN] = "return",
		[TICKWISE_BRANCH_JUMP] = "jump",
		[TICKWISE_BRANCH_TAKEN] = "taken",
		[TICKWISE_BRANCH_NOT_TAKEN] = "not-taken",
		[TICKWISE_BRANCH_SYSCALL] = "syscall",
		[TICKWISE_BRANCH_INTERRUPT] = "interrupt",
		[TICKWISE_BRANCH_RESUME] = "resume",
		[TICKWISE_BRANCH_GAP] = "gap",
		[TICKWISE_BRANCH_FAR_RETURN] = "far-return",
		[TICKWISE_BRANCH_TRACE_OFF] = "trace-off",
	};
	return names[kind];
}

void tw_branch_row_locate(struct tickwise_branch_row *row, struct tw_symbolizer *symbolizer,
			  enum tw_unit unit, const struct tw_view *view,
			  const struct tw_branch *branch)
{
	struct tw_addr_location from = tw_symbolize(symbolizer, view, branch->from);
	struct tw_addr_location to = tw_symbolize(symbolizer, view, branch->to);
	row->unit = tw_unit_name(unit);
	row->kind = tw_branch_row_kind(branch);
	row->kind_name = tw_branch_kind_name(row->kind);
	row->from = branch->from ? branch->from : TICKWISE_NO_ADDRESS;
	row->to = branch->to ? branch->to : TICKWISE_NO_ADDRESS;
	row->from_symbol = from.function;
	row->to_symbol = to.function;
	row->from_file = from.line.file;
	row->to_file = to.line.file;
	row->from_line = tw_if_known(from.line.file, from.line.line);
	row->to_line = tw_if_known(to.line.file, to.line.line);
}
