#include "tests/timeline/stage.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "decoder/callstack/gap_survey.h"
#include "tests/support/unit.h"

#include <inttypes.h>
#include <link.h>
#include <string.h>

#define KERNEL_OFFSET 0xffff800000000000

#define FUNCTION(name) \
	".balign 64\n.type " name ", @function\n" name \
	": .fill 62, 1, 0x90\njmp *%rax\n.size " name ", 64\n"

// The names are single letters, so that a timeline is short to write. Each ends in an
// indirect jump, so that its code rules nothing out.
__asm__(".text\n" FUNCTION("a") FUNCTION("b") FUNCTION("c") FUNCTION("d") FUNCTION("e")
		FUNCTION("f") FUNCTION("g") FUNCTION("h"));

#define KERNEL_FUNCTIONS(each) \
	each("entry_SYSCALL_64") each("asm_exc_page_fault") each("asm_exc_debug") \
		each("error_return") each("new_label") each("ret_from_fork") each("__schedule") \
			each("__switch_to") each("__x86_return_thunk") each("__SCT__call")
#define LISTED(name) name,
__asm__(".text\n.balign 64\nkernel_functions:\n" KERNEL_FUNCTIONS(FUNCTION));

uint64_t stage_kernel_entry(const char *name)
{
	static const char *const names[] = { KERNEL_FUNCTIONS(LISTED) };
	uint64_t first;
	__asm__("lea kernel_functions(%%rip), %0" : "=r"(first));
	for (size_t i = 0; i < TW_COUNT(names); i++)
		if (!strcmp(name, names[i]))
			return KERNEL_OFFSET + first + 64 * i;
	assert_int_equal(strlen(name), 1);
	return KERNEL_OFFSET + stage_entry(*name - 'a');
}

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
		mapping.start += KERNEL_OFFSET;
		mapping.end += KERNEL_OFFSET;
		assert_ok(tw_space_map(space, 0, &mapping, &err));
	}
	uint64_t until;
	return tw_space_view(space, 0, &until);
}

static void keep_released(struct stage *stage, struct tw_span_order *order)
{
	tw_vec_each(batch, &order->batches)
		for (size_t i = 0; i < batch->len; i++)
			assert_true(tw_vec_push(&stage->spans, batch->items[i]));
	tw_order_resume(order);
}

static void keep_spans(struct stage *stage, struct tw_span_order *order, bool all)
{
	assert_true(tw_order_release(order, all));
	if (order->pass == TW_PASS_FIRST)
		tw_order_log(order, 0);
	keep_released(stage, order);
}

static bool replay(struct stage *stage, struct tw_span_order *order)
{
	while (tw_window_log_has_more(&order->log)) {
		assert_true(tw_order_replay(order, &(double){ 0 }));
		keep_released(stage, order);
	}
	return true;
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
	builder.order.log_limit = stage->replays ? TW_WINDOW_LOG_LIMIT : 0;
	builder.order.sums = pass == TW_PASS_SUMS ? stage->sums : NULL;
	tw_cleanup(tw_gap_matcher_free) struct tw_gap_matcher matcher = {
		.reachability.functions = stage->functions
	};
	tw_cleanup(tw_code_cache_free) struct tw_code_cache cache;
	tw_code_cache_init(&cache, stage->functions, &builder);
	tw_cleanup(tw_tracker_free) struct tw_call_tracker tracker;
	tw_tracker_init(&tracker, &(struct tw_track_list){ .unit = TW_UNIT_NS }, &matcher, &cache,
			false, &builder);
	struct tw_branch_batch batch = { .items = stage->branches.items,
					 .len = stage->branches.len,
					 .view = own_view() };
	struct tw_gap_survey survey;
	tw_gap_survey_begin(&survey, &track, &tracker, err);
	tw_gap_survey_add(&survey, &batch);
	if (!tw_gap_survey_end(&survey))
		return false;
	for (;; pass = TW_PASS_SECOND) {
		tw_builder_begin(&builder, &range, pass,
				 (struct tw_trigger_match){ UINT32_MAX, false });
		if (tw_window_log_has_more(&builder.order.log))
			return replay(stage, &builder.order);
		tw_tracker_begin(&tracker, &stage->thread, false);
		for (size_t first = 0, end; first < batch.len; first = end) {
			struct tw_branch_batch part = batch;
			end = first < stage->split ? stage->split : batch.len;
			part.items += first;
			part.len = end - first;
			tw_tracker_load(&tracker, &part);
			while (!tw_tracker_run(&tracker) && !builder.failed)
				keep_spans(stage, &builder.order, false);
		}
		if (builder.failed)
			return false;
		tw_tracker_end(&tracker, tw_vec_last(&stage->branches)->time);
		keep_spans(stage, &builder.order, true);
		if (pass != TW_PASS_FIRST)
			return !builder.failed;
	}
}

void stage_expect(struct stage *stage, const char *timeline)
{
	assert_ok(stage_play(stage, TW_BY_ENTRY, false, &err));
	tw_cleanup(tw_buffer_free) struct tw_buffer shown = { 0 };
	tw_vec_each(span, &stage->spans) {
		tw_buffer_format(&shown, "%" PRId64 "..%" PRId64 " %*s%s",
				 span->start / TW_TIME_SCALE, span->end / TW_TIME_SCALE,
				 2 * (int)span->depth, "",
				 tw_function_name(stage->functions, span->function));
		for (unsigned bit = 0; bit < TW_SPAN_PUBLIC_FLAGS; bit++)
			if (span->flags >> bit & 1)
				tw_buffer_format(&shown, " %s", tw_span_flag_name(bit));
		tw_buffer_format(&shown, "\n");
	}
	stage_free(stage);
	assert_string_equal((const char *)shown.data, timeline);
}

void stage_free(struct stage *stage)
{
	tw_vec_free(&stage->branches);
	tw_vec_free(&stage->spans);
	tw_vec_free(&stage->thread.switches);
	tw_vec_free(&stage->thread.holds);
	tw_functions_destroy(&stage->functions);
}
