/* calibrate.c: an empty function calls another, both with probes, so the intervals between their
 * four events are pure overhead. Each interval is averaged over a batch, since the TSC may be
 * coarser than it is. The median batch is used, since interrupts spoil some. */
#include "collector/sources/probe/timing/calibrate.h"

#include "base/cleanup.h"
#include "base/tsc.h"
#include "base/vec.h"
#include "collector/sources/probe/codegen/emit.h"

#include <asm/hwcap2.h>
#include <math.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>

enum {
	CODE_BYTES = 16384,
	RING_BYTES = 32768,
	BENCH_BYTES = CODE_BYTES + TW_ARENA_HEADER_BYTES + TW_SLOT_RING + RING_BYTES,
	EVENTS_PER_ROUND = 4,
	ROUNDS = 200,
	BATCHES = 101,
};

// The intervals of a round, in order.
enum { OPEN_OPEN, OPEN_CLOSE, CLOSE_CLOSE, CLOSE_OPEN };

struct calibration_bench {
	uint8_t *memory;
	struct tw_slot *slot;
	tw_sample_fn *outer[2]; // the second calls a watched function
};

static void bench_close(struct calibration_bench *bench)
{
	if (bench->memory != MAP_FAILED)
		munmap(bench->memory, BENCH_BYTES);
}

static bool bench_open(struct calibration_bench *bench, bool light, struct tw_error *err)
{
	bench->memory =
		mmap(NULL, BENCH_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (bench->memory == MAP_FAILED)
		return tw_fail_memory(err);
	struct tw_arena_header *arena = (void *)(bench->memory + CODE_BYTES);
	arena->threshold = UINT64_MAX;
	bench->slot = (void *)(bench->memory + CODE_BYTES + TW_ARENA_HEADER_BYTES);
	bench->slot->limit = UINT64_MAX;

	struct tw_code_block code = { .address = (uint64_t)bench->memory, .light = light };
	tw_code_begin(&code);
	bench->outer[0] = tw_code_sample(&code, 0);
	bench->outer[1] = tw_code_sample(&code, TW_EVENT_WATCHED);
	struct tw_runtime settings = { .slots = (uint64_t)bench->slot,
				       .slots_bytes = 1,
				       .ring_mask = RING_BYTES - 1,
				       .arena = arena };
	bool written = tw_code_end(&code, &settings);
	if (written)
		memcpy(bench->memory, code.bytes.data, TW_MIN(code.bytes.len, CODE_BYTES));
	tw_buffer_free(&code.bytes);
	if (!written)
		return tw_fail_memory(err);
	if (mprotect(bench->memory, CODE_BYTES, PROT_READ | PROT_EXEC))
		return tw_fail_errno(err, "cannot make the probes' code executable");
	return true;
}

// Stores the mean ticks of each interval.
static void run_batch(const struct calibration_bench *bench, bool watched, double means[][BATCHES],
		      int batch)
{
	tw_sample_fn *outer = bench->outer[watched];
	bench->slot->head = 0;
	__asm__ volatile("wrgsbase %0" : : "r"(bench->slot) : "memory");
	for (int round = 0; round <= ROUNDS; round++)
		outer();
	__asm__ volatile("wrgsbase %0" : : "r"(0L) : "memory");

	const struct tw_probe_event *events = tw_slot_event(bench->slot, RING_BYTES - 1, 0);
	for (int interval = 0; interval < EVENTS_PER_ROUND; interval++) {
		uint64_t sum = 0;
		for (int i = interval; i < ROUNDS * EVENTS_PER_ROUND; i += EVENTS_PER_ROUND)
			sum += events[i + 1].tsc - events[i].tsc;
		means[interval][batch] = (double)sum / ROUNDS;
	}
}

static int compare_doubles(const void *a, const void *b)
{
	return TW_COMPARE(*(const double *)a, *(const double *)b);
}

// Some CPUs advance the TSC in steps of many ticks. Then most values never occur as the difference
// of two readings, and the widest gap between those that do is the step.
static unsigned measure_step(void)
{
	enum { LONGEST = 512 };
	bool seen[LONGEST] = { 0 };
	for (unsigned i = 0; i < 4000; i++) {
		uint64_t before = tw_rdtsc();
		for (unsigned spin = i % 400; spin; spin--)
			__asm__ volatile("");
		__builtin_ia32_lfence();
		uint64_t ticks = tw_rdtsc() - before;
		if (ticks < LONGEST)
			seen[ticks] = true;
	}
	unsigned step = 1, first = 0, last = 0;
	for (unsigned ticks = 1; ticks < LONGEST && (!first || last < first + 100); ticks++) {
		if (!seen[ticks])
			continue;
		first = first ? first : ticks;
		step = last ? TW_MAX(step, ticks - last) : step;
		last = ticks;
	}
	return step;
}

// Probes in a real program meet colder caches and predictors than these, and without a fence they
// overlap the program's own instructions. `share` is the part of the cost that may differ.
static double uncertainty(const double sorted[BATCHES], double share)
{
	double spread = sorted[BATCHES * 3 / 4] - sorted[BATCHES / 4];
	return spread + sorted[BATCHES / 2] * share;
}

bool tw_calibrate(bool light, struct tw_calibration *out, struct tw_error *err)
{
	if (!(getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE))
		return tw_fail(err, TW_UNAVAILABLE,
			       "use Linux 5.9 or later on a CPU with FSGSBASE, or --source step",
			       "probes need the RDGSBASE instruction, which is not enabled here");
	tw_cleanup(bench_close) struct calibration_bench bench = { 0 };
	if (!bench_open(&bench, light, err))
		return false;

	out->began = tw_tsc_sample_now();
	double ticks[2][EVENTS_PER_ROUND][BATCHES];
	for (int batch = 0; batch < BATCHES; batch++)
		for (int watched = 0; watched < 2; watched++)
			run_batch(&bench, watched, ticks[watched], batch);
	unsigned step = measure_step();
	struct tw_tsc_sample ended = tw_tsc_sample_now();
	out->ticks_per_ns = (double)(ended.tsc - out->began.tsc) / (ended.ns - out->began.ns);

	double ps_per_tick = 1000 / out->ticks_per_ns, ps[2][EVENTS_PER_ROUND];
	for (int watched = 0; watched < 2; watched++)
		for (int interval = 0; interval < EVENTS_PER_ROUND; interval++) {
			qsort(ticks[watched][interval], BATCHES, sizeof(double), compare_doubles);
			ps[watched][interval] = ticks[watched][interval][BATCHES / 2] * ps_per_tick;
		}
	out->costs = (struct tw_probe_costs){
		.between = { { ps[0][OPEN_OPEN], ps[0][OPEN_CLOSE] },
			     { ps[0][CLOSE_OPEN], ps[0][CLOSE_CLOSE] } },
		.watched = { fmax(ps[1][OPEN_CLOSE] - ps[0][OPEN_CLOSE], 0),
			     fmax(ps[1][CLOSE_CLOSE] - ps[0][CLOSE_CLOSE], 0) },
		.uncertainty = { uncertainty(ticks[0][OPEN_CLOSE], light ? 1 : 0.2) * ps_per_tick,
				 uncertainty(ticks[0][CLOSE_OPEN], light ? 1 : 0.6) * ps_per_tick },
		.resolution = step * ps_per_tick,
		.light = light,
	};
	return true;
}
