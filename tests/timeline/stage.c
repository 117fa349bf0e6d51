#include "tests/timeline/stage.h"

#include "base/cleanup.h"
#include "decoder/callstack/gap_survey.h"
#include "tests/support/unit.h"

#include <link.h>

#define FUNCTION(name) \
	".balign 64\n.type " name ", @function\n" name \
	": .fill 62, 1, 0x90\njmp *%rax\n.size " name ", 64\n"

// The names are single letters, so that a timeline is short to write. Each ends in an
// indirect jump, so that its code rules nothing out.
__asm__(".text\n" FUNCTION("a") FUNCTION("b") FUNCTION("c") FUNCTION("d") FUNCTION("e")
		FUNCTION("f") FUNCTION("g") FUNCTION("h"));

uint64_t stage_entry(unsigned function)
{
	uint64_t first;
	__asm__("lea a(%%rip), %0" : "=r"(first));
	return first + 64 * function;
}

uint64_t stage_site(unsigned function, unsigned site)
{
	return stage_entry(function) + 4 + 7 * site;
}

void stage_add(struct stage *stage, int64_t ns, enum tw_branch_kind kind, uint64_t from,
	       uint64_t to)
{
	tw_time time = ns * TW_TIME_SCALE;
	assert_true(
		tw_vec_push(&stage->branches,
			    (struct tw_branch){ .from = from,
						.to = to,
						.time = time,
						.time_min = time,
						.time_max = time,
						.instructions = kind == TW_BRANCH_RESUME ? 0 : 3,
						.kind = kind,
						.flags = TW_BRANCH_STAMPED,
						.len = STAGE_CALL_BYTES,
						.gap = kind == TW_BRANCH_GAP ? TW_GAP_OVERFLOW
									     : TW_GAP_NONE }));
}

static struct tw_image *own_image;

static struct tw_image *load_own_image(struct tw_object *object)
{
	(void)object;
	return own_image;
}

static int map_own_code(struct dl_phdr_info *info, size_t size, void *out)
{
	(void)size;
	struct tw_mapping *mapping = out;
	for (const Elf64_Phdr *segment = info->dlpi_phdr;
	     segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
			mapping->start = info->dlpi_addr + segment->p_vaddr;
			mapping->end = mapping->start + segment->p_memsz;
			mapping->offset = segment->p_offset;
		}
	}
	return 1;
}

static const struct tw_view *own_view(void)
{
	static struct tw_object object = { .name = "stage", .load = load_own_image };
	static struct tw_space *space;
	if (!space) {
		struct tw_mapping mapping = { .object = &object };
		dl_iterate_phdr(map_own_code, &mapping);
		assert_ok(tw_image_open("stage", "/proc/self/exe", NULL, &own_image, &err));
		assert_ok(tw_space_create(&space, &err) && tw_space_map(space, 0, &mapping, &err));
	}
	uint64_t until;
	return tw_space_view(space, 0, &until);
}

static void keep_spans(struct stage *stage, struct tw_span_order *order, bool all)
{
	assert_true(tw_order_release(order, all));
	tw_vec_each(batch, &order->batches)
		for (size_t i = 0; i < batch->len; i++)
			assert_true(tw_vec_push(&stage->spans, batch->items[i]));
	tw_order_resume(order);
}

bool stage_play(struct stage *stage, enum tw_order order, bool twice, struct tw_error *err)
{
	stage->spans.len = 0;
	if (!stage->functions && !tw_functions_create(&stage->functions, err))
		return false;
	struct tw_track track = { .thread = &stage->thread };
	struct tw_time_range range = { &track, stage->from,
				       stage->until ? stage->until : TW_TIME_MAX, 0 };
	enum tw_pass pass = order == TW_BY_ENTRY ? (twice ? TW_PASS_FIRST : TW_PASS_WHOLE)
			    : stage->sums        ? TW_PASS_SUMS
						 : TW_PASS_ANY_ORDER;
	tw_cleanup(tw_builder_free) struct tw_builder builder = { .err = err };
	builder.order.sums = pass == TW_PASS_SUMS ? stage->sums : NULL;
	tw_cleanup(tw_gap_matcher_free) struct tw_gap_matcher matcher = {
		.reachability.functions = stage->functions
	};
	tw_cleanup(tw_tracker_free) struct tw_call_tracker tracker;
	tw_tracker_init(&tracker, &(struct tw_track_list){ .unit = TW_UNIT_NS }, &matcher, false,
			&builder);
	struct tw_branch_batch batch = { .items = stage->branches.items,
					 .len = stage->branches.len,
					 .view = own_view() };
	struct tw_gap_survey survey;
	tw_gap_survey_begin(&survey, &track, &matcher, err);
	tw_gap_survey_add(&survey, &batch);
	if (!tw_gap_survey_end(&survey))
		return false;
	for (;; pass = TW_PASS_SECOND) {
		tw_builder_begin(&builder, &range, pass,
				 (struct tw_trigger_match){ UINT32_MAX, false });
		tw_tracker_begin(&tracker, &stage->thread, false);
		tw_tracker_load(&tracker, &batch);
		while (!tw_tracker_run(&tracker) && !builder.failed)
			keep_spans(stage, &builder.order, false);
		if (builder.failed)
			return false;
		tw_tracker_end(&tracker, tw_vec_last(&stage->branches)->time);
		keep_spans(stage, &builder.order, true);
		if (pass != TW_PASS_FIRST)
			return !builder.failed;
	}
}

void stage_free(struct stage *stage)
{
	tw_vec_free(&stage->branches);
	tw_vec_free(&stage->spans);
	tw_vec_free(&stage->thread.switches);
	tw_vec_free(&stage->thread.holds);
	tw_functions_destroy(&stage->functions);
}
