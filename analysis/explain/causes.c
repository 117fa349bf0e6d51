/* causes.c: splits a slow call's extra time among its causes, and puts each into words.
 *
 * From the top down, a callee that is new, or whose extra calls explain its extra time, is one
 * cause with all that it calls. Any other is a cause only for its own time. */
#include "analysis/explain/causes.h"

#include "base/cleanup.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define MOST_CAUSES 20
#define LEAST_SHARE 0.01 // of the extra time, for a cause to be listed
#define MOSTLY 0.6
#define NAMED_CALLERS 8

struct finding {
	enum tw_cause_kind kind;
	uint32_t node;
	uint32_t hot; // the node in it that has the most own time
	double extra;
	bool with_callees;
};

struct search {
	struct tw_functions *functions;
	enum tw_unit unit;
	bool counts_instructions, compares;
	const struct tw_contrast_node *nodes;
	const struct tw_trails *trails;
	TW_VEC(struct finding) findings;
	TW_VEC(uint32_t) claims; // for each node, the finding + 1 that holds it among its callees
};

static void free_search(struct search *search)
{
	tw_vec_free(&search->findings);
	tw_vec_free(&search->claims);
}

const char *tw_cause_name(enum tw_cause_kind kind)
{
	static const char *const names[] = {
		[TW_CAUSE_NEW_CALLEE] = "new-callee", [TW_CAUSE_MORE_CALLS] = "more-calls",
		[TW_CAUSE_MORE_WORK] = "more-work",   [TW_CAUSE_STALL] = "stall",
		[TW_CAUSE_SLOWER] = "own-time",       [TW_CAUSE_KERNEL] = "kernel",
		[TW_CAUSE_OFF_CPU] = "off-cpu",       [TW_CAUSE_GAP] = "gap",
	};
	return names[kind];
}

static enum tw_cause_kind kind_of_own_time(const struct search *search,
					   const struct tw_contrast_node *node)
{
	const struct tw_side_cost *slow = &node->sides[TW_SLOW],
				  *typical = &node->sides[TW_TYPICAL];
	if (node->function == TW_FUNCTION_KERNEL)
		return TW_CAUSE_KERNEL;
	if (node->function == TW_FUNCTION_OFF_CPU || node->function == TW_FUNCTION_HELD)
		return TW_CAUSE_OFF_CPU;
	if (tw_function_is_gap(node->function))
		return TW_CAUSE_GAP;
	if (!search->counts_instructions || !search->compares)
		return TW_CAUSE_SLOWER;
	// A hot loop runs several times faster an instruction than the cold code around it.
	double more = slow->instructions - typical->instructions;
	bool explains =
		more * typical->self >= 0.1 * (slow->self - typical->self) * typical->instructions;
	return more > 0.1 * typical->instructions && explains ? TW_CAUSE_MORE_WORK
	       : search->unit == TW_UNIT_NS                   ? TW_CAUSE_STALL
							      : TW_CAUSE_MORE_WORK;
}

static struct finding examine(const struct search *search, uint32_t index)
{
	const struct tw_contrast_node *node = &search->nodes[index];
	const struct tw_side_cost *slow = &node->sides[TW_SLOW],
				  *typical = &node->sides[TW_TYPICAL];
	struct finding whole = { .node = index,
				 .hot = index,
				 .extra = slow->total - typical->total,
				 .with_callees = true };
	bool is_code = node->function >= TW_FUNCTION_FIRST;
	if (search->compares && index && is_code && typical->calls == 0) {
		whole.kind = slow->off_cpu > MOSTLY * slow->total ? TW_CAUSE_OFF_CPU
			     : slow->kernel + slow->off_cpu > MOSTLY * slow->total
				     ? TW_CAUSE_KERNEL
				     : TW_CAUSE_NEW_CALLEE;
		return whole;
	}
	double times = is_code && typical->calls > 0 ? slow->calls / typical->calls : 1;
	double waited = slow->kernel + slow->off_cpu - times * (typical->kernel + typical->off_cpu);
	// The first node has more calls only by recursion, and then its callees say more.
	if (index && times >= 1.5 && (times - 1) * typical->total >= whole.extra / 4 &&
	    waited < whole.extra / 2) {
		whole.kind = TW_CAUSE_MORE_CALLS;
		return whole;
	}
	struct finding own = { kind_of_own_time(search, node), index, index,
			       .extra = slow->self - typical->self };
	if (times >= 10 || (times >= 1.5 && (times - 1) * typical->self >= own.extra / 4))
		own.kind = TW_CAUSE_MORE_CALLS;
	return own;
}

static bool find(struct search *search, size_t count)
{
	if (!tw_vec_fill(&search->claims, count))
		return false;
	for (uint32_t i = 0; i < count; i++) {
		const struct tw_contrast_node *node = &search->nodes[i];
		uint32_t claim = i ? search->claims.items[node->parent] : 0;
		if (claim) {
			struct finding *finding = &search->findings.items[claim - 1];
			if (node->sides[TW_SLOW].self >
			    search->nodes[finding->hot].sides[TW_SLOW].self)
				finding->hot = i;
		} else if (node->sides[TW_SLOW].calls > 0) {
			if (!tw_vec_push(&search->findings, examine(search, i)))
				return false;
			claim = tw_vec_last(&search->findings)->with_callees ? search->findings.len
									     : 0;
		}
		search->claims.items[i] = claim;
	}
	return true;
}

static int largest_first(const void *a, const void *b)
{
	const struct finding *left = a, *right = b;
	int order = TW_COMPARE(right->extra, left->extra);
	return order ? order : TW_COMPARE(left->node, right->node);
}

static const char *name_of(const struct search *search, uint32_t node)
{
	return tw_function_name(search->functions, search->nodes[node].function);
}

// The nearest node at or above this one that is code.
static uint32_t code_at(const struct search *search, uint32_t node)
{
	while (node && search->nodes[node].function < TW_FUNCTION_FIRST)
		node = search->nodes[node].parent;
	return node;
}

static void write_path(const struct search *search, uint32_t node, struct tw_buffer *out)
{
	uint32_t chain[NAMED_CALLERS];
	size_t len = 0;
	for (; node && len < NAMED_CALLERS; node = search->nodes[node].parent)
		chain[len++] = node;
	tw_buffer_format(out, "%s%s", name_of(search, 0), node ? " > ..." : "");
	while (len)
		tw_buffer_format(out, " > %s", name_of(search, chain[--len]));
}

void tw_place_describe(const struct tw_addr_location *place, struct tw_buffer *out)
{
	if (place->line.file)
		tw_buffer_format(out, "%s:%u", basename(place->line.file), place->line.line);
	else if (place->function)
		tw_buffer_format(out, "%s+%#" PRIx64, place->function, place->offset);
	else
		tw_buffer_format(out, "%#" PRIx64, place->address);
}

// A mean count.
static struct tw_shown show_mean(double count)
{
	struct tw_shown shown = tw_show_count(llround(count));
	if (count < 10 && fabs(count - round(count)) > count / 20)
		snprintf(shown.text, sizeof(shown.text), "%.2g", count);
	return shown;
}

static const char *whereabouts(uint32_t function)
{
	return function == TW_FUNCTION_KERNEL    ? "in the kernel"
	       : function == TW_FUNCTION_OFF_CPU ? "off CPU"
	       : function == TW_FUNCTION_HELD    ? "held by tickwise"
						 : "where the trace is lost";
}

static void tell_new_callee(const struct search *search, const struct finding *finding,
			    const struct tw_cause *cause, struct tw_buffer *out)
{
	const struct tw_contrast_node *node = &search->nodes[finding->node];
	const struct tw_side_cost *slow = &node->sides[TW_SLOW];
	tw_buffer_format(out, "%s called %s", name_of(search, code_at(search, node->parent)),
			 name_of(search, finding->node));
	if (cause->calls > 1)
		tw_buffer_format(out, " %s times", tw_show_count(cause->calls).text);
	if (cause->line.file)
		tw_buffer_format(out, " at %s:%u", basename(cause->line.file), cause->line.line);
	tw_buffer_format(out, ", which typical calls do not");
	const char *hot = name_of(search, code_at(search, finding->hot));
	if (finding->kind == TW_CAUSE_OFF_CPU)
		tw_buffer_format(out, "; it was off CPU for %s, in %s",
				 tw_show_time(tw_time_round(slow->off_cpu), search->unit).text,
				 hot);
	else if (finding->kind == TW_CAUSE_KERNEL)
		tw_buffer_format(
			out, "; it was in the kernel for %s, from %s",
			tw_show_time(tw_time_round(slow->kernel + slow->off_cpu), search->unit)
				.text,
			hot);
	else if (code_at(search, finding->hot) != finding->node &&
		 search->nodes[finding->hot].sides[TW_SLOW].self > slow->total / 2)
		tw_buffer_format(out, "; most of that time is in %s", hot);
}

static void tell_more_work(const struct search *search, const char *name, struct tw_cause *cause,
			   struct tw_buffer *out)
{
	tw_buffer_format(out, "%s ran %s instructions instead of %s", name,
			 tw_show_count(cause->instructions).text,
			 show_mean(cause->typical_instructions).text);
	const struct tw_trail_site *loop = tw_trails_loop(search->trails, name);
	if (!loop || loop->loops < 2)
		return;
	cause->line = loop->place.line;
	tw_buffer_format(out, ": the loop at ");
	tw_place_describe(&loop->place, out);
	tw_buffer_format(out, " went round %s times instead of %s", tw_show_count(loop->loops).text,
			 tw_show_count(loop->typical_loops).text);
}

static void tell_stall(const struct search *search, const char *name, struct tw_cause *cause,
		       struct tw_buffer *out)
{
	tw_buffer_format(out,
			 "%s stalled: its %s instructions took %s, against %s for the usual %s",
			 name, tw_show_count(cause->instructions).text,
			 tw_show_time(cause->time, search->unit).text,
			 tw_show_time(cause->typical_time, search->unit).text,
			 show_mean(cause->typical_instructions).text);
	const struct tw_trail_site *site = tw_trails_stall(search->trails, name);
	if (!site || site->wait - site->typical_wait < cause->extra / 2)
		return;
	cause->line = site->place.line;
	tw_buffer_format(out, ", mostly near ");
	tw_place_describe(&site->place, out);
}

static void tell_time(const struct search *search, const struct finding *finding,
		      const struct tw_cause *cause, struct tw_buffer *out)
{
	uint32_t function = search->nodes[finding->node].function;
	tw_buffer_format(out, "%s spent %s %s", name_of(search, code_at(search, finding->node)),
			 tw_show_time(cause->time, search->unit).text,
			 finding->kind == TW_CAUSE_SLOWER ? "in its own code"
							  : whereabouts(function));
	if (cause->typical_time)
		tw_buffer_format(out, " instead of %s",
				 tw_show_time(cause->typical_time, search->unit).text);
	else if (search->compares)
		tw_buffer_format(out, ", which typical calls do not");
}

static void tell(const struct search *search, const struct finding *finding, struct tw_cause *cause,
		 struct tw_buffer *out)
{
	const char *name = name_of(search, finding->node);
	if (finding->kind == TW_CAUSE_MORE_CALLS)
		tw_buffer_format(out, "%s was called %s time%s instead of %s", name,
				 tw_show_count(cause->calls).text, cause->calls == 1 ? "" : "s",
				 show_mean(cause->typical_calls).text);
	else if (finding->with_callees)
		tell_new_callee(search, finding, cause, out);
	else if (finding->kind == TW_CAUSE_MORE_WORK)
		tell_more_work(search, name, cause, out);
	else if (finding->kind == TW_CAUSE_STALL)
		tell_stall(search, name, cause, out);
	else
		tell_time(search, finding, cause, out);
	if (finding->kind == TW_CAUSE_STALL &&
	    search->nodes[finding->node].sides[TW_SLOW].doubt > finding->extra / 2)
		tw_buffer_format(
			out,
			"; or just across a call from there, which the trace cannot tell apart");
}

// Where it was called from, if that is the cause; else where it is defined.
static struct tw_line find_line(const struct search *search, const struct finding *finding)
{
	const struct tw_contrast_node *node = &search->nodes[code_at(search, finding->node)];
	struct tw_image *image =
		finding->with_callees
			? tw_functions_get(search->functions, search->nodes[node->parent].function)
				  .image
			: NULL;
	struct tw_line line;
	bool found = finding->with_callees
			     ? image && node->call_site &&
				       tw_image_line_at(image, node->call_site, &line)
			     : tw_function_line(search->functions, node->function, &line);
	return found ? line : (struct tw_line){ 0 };
}

// The branch that led to it, sought in the function itself or else in the nearest of its callers.
static struct tw_addr_location find_turn(const struct search *search, const struct finding *finding)
{
	uint32_t node = finding->with_callees ? search->nodes[finding->node].parent : finding->node;
	bool by_choice = finding->with_callees || finding->kind == TW_CAUSE_MORE_WORK ||
			 finding->kind == TW_CAUSE_MORE_CALLS;
	for (size_t up = 0; by_choice && node != TW_NO_PATH && up < NAMED_CALLERS; up++) {
		const struct tw_addr_location *turn =
			tw_trails_turn(search->trails, name_of(search, node));
		if (turn)
			return *turn;
		node = search->nodes[node].parent;
	}
	return (struct tw_addr_location){ 0 };
}

static bool describe(const struct search *search, const struct finding *finding,
		     struct tw_cause *cause)
{
	const struct tw_contrast_node *node = &search->nodes[finding->node];
	const struct tw_side_cost *slow = &node->sides[TW_SLOW],
				  *typical = &node->sides[TW_TYPICAL];
	bool outside = finding->kind == TW_CAUSE_KERNEL || finding->kind == TW_CAUSE_OFF_CPU;
	uint32_t deepest = outside ? finding->hot : finding->node;
	*cause = (struct tw_cause){
		.kind = finding->kind,
		.function = search->nodes[code_at(search, deepest)].function,
		.extra = tw_time_round(finding->extra),
		.time = tw_time_round(finding->with_callees ? slow->total : slow->self),
		.typical_time =
			tw_time_round(finding->with_callees ? typical->total : typical->self),
		.calls = llround(slow->calls),
		.instructions = llround(slow->instructions),
		.typical_calls = typical->calls,
		.typical_instructions = typical->instructions,
		.line = find_line(search, finding),
		.turn = find_turn(search, finding),
	};
	struct tw_buffer path = { 0 }, sentence = { 0 };
	write_path(search, deepest, &path);
	tell(search, finding, cause, &sentence);
	tw_buffer_format(&sentence, ".");
	cause->path = (char *)path.data;
	cause->sentence = (char *)sentence.data;
	return !path.failed && !sentence.failed;
}

bool tw_causes_find(struct tw_timeline *timeline, const tw_contrast *contrast,
		    const struct tw_trails *trails, struct tw_explanation *explanation,
		    struct tw_error *err)
{
	tw_cleanup(free_search) struct search search = {
		.functions = tw_timeline_functions(timeline),
		.unit = tw_timeline_unit(timeline),
		.counts_instructions =
			tw_source_caps(tw_timeline_recording(timeline)->setup.source)->has_branches,
		.compares = explanation->typical.track,
		.nodes = contrast->items,
		.trails = trails,
	};
	if (!find(&search, contrast->len))
		return tw_fail_memory(err);
	tw_vec_sort(&search.findings, largest_first);
	const struct tw_side_cost *sides = contrast->items->sides;
	explanation->extra = tw_time_round(sides[TW_SLOW].total - sides[TW_TYPICAL].total);
	tw_vec_each(finding, &search.findings) {
		size_t len = explanation->causes.len;
		if (explanation->extra <= 0 || len == MOST_CAUSES || finding->extra < 1 ||
		    (len && finding->extra < LEAST_SHARE * (double)explanation->extra))
			break;
		if (!tw_vec_fill(&explanation->causes, len + 1) ||
		    !describe(&search, finding, tw_vec_last(&explanation->causes)))
			return tw_fail_memory(err);
	}
	return true;
}
