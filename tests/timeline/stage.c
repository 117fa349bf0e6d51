#include "tests/timeline/stage.h"

#include "base/cleanup.h"
#include "tests/support/unit.h"

#include <link.h>

#define FUNCTION(name) \
	".balign 64\n.type " name ", @function\n" name ": .fill 64, 1, 0x90\n.size " name ", 64\n"

// The names are single letters, so that a timeline is short to write.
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

static bool keep_spans(void *context, const struct tw_span *spans, size_t len, struct tw_error *err)
{
	struct stage *stage = context;
	for (size_t i = 0; i < len; i++)
		if (!tw_vec_push(&stage->spans, spans[i]))
			return tw_fail_memory(err);
	return true;
}

static bool watch_nothing(struct tw_timeline *timeline, const struct tw_track *track,
			  struct tw_trigger_watch *out, struct tw_error *err)
{
	(void)timeline, (void)track, (void)err;
	out->function = UINT32_MAX;
	return true;
}

bool stage_play(struct stage *stage, enum tw_order order, bool twice, struct tw_error *err)
{
	stage->spans.len = 0;
	if (!stage->functions && !tw_functions_create(&stage->functions, err))
		return false;
	struct tw_track track = { .thread = &stage->thread, .bytes = twice ? 1 << 30 : 1 };
	struct tw_time_range stretch = { &track, stage->from,
					 stage->until ? stage->until : TW_TIME_MAX, 0 };
	struct tw_span_sink sink = { .context = stage, .spans = keep_spans, .sums = stage->sums };
	tw_cleanup(tw_order_free) struct tw_order_state state = { .order = order,
								  .sink = &sink,
								  .watch = watch_nothing };
	tw_cleanup(tw_builder_free) struct tw_builder builder = { .order = &state, .err = err };
	tw_cleanup(tw_follower_free) struct tw_follower follower = { .away.timed = true };
	struct tw_branch_batch batch = { .items = stage->branches.items,
					 .len = stage->branches.len,
					 .view = own_view() };
	struct tw_totals totals = { .last = tw_vec_last(&stage->branches)->time };
	bool done = tw_follower_init(&follower, stage->functions, false, &builder, err);
	for (int pass = 0; pass <= twice; pass++)
		done = done && tw_follower_begin(&follower, &stretch) &&
		       tw_follow(&follower, &batch) && tw_follower_end(&follower, &totals);
	return done;
}

void stage_free(struct stage *stage)
{
	tw_vec_free(&stage->branches);
	tw_vec_free(&stage->spans);
	tw_vec_free(&stage->thread.switches);
	tw_vec_free(&stage->thread.holds);
	tw_functions_destroy(&stage->functions);
}
