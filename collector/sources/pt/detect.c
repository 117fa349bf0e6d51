#include "collector/sources/pt/detect.h"

#include "collector/host/clock.h"
#include "collector/host/diagnose.h"
#include "collector/host/machine.h"
#include "collector/perf/kernel_access.h"

#include <sys/resource.h>

// The kernel's table of a ring's pages is one allocation, which bounds the ring.
#define LARGEST_RING ((uint64_t)2 << 30)
#define CALIBRATION_NS 20000000

bool tw_pt_explain(struct tw_pt_open_error failure, uint64_t bytes, size_t threads,
		   struct tw_error *err)
{
	if (failure.memory)
		return tw_diagnose_ring(threads * tw_pt_ring_cost(bytes), failure.error, err);
	return tw_diagnose_perf(failure.error, err);
}

static struct tw_time_conv measure_tsc(void)
{
	struct tw_tsc_sample start = tw_tsc_sample_now();
	nanosleep(&(struct timespec){ .tv_nsec = CALIBRATION_NS }, NULL);
	struct tw_tsc_sample end = tw_tsc_sample_now();
	return tw_time_conv_for_hz((end.tsc - start.tsc) * 1000000000 / (end.ns - start.ns));
}

static bool find_fit(struct tw_pt_support *support, bool may_shrink, struct tw_error *err)
{
	struct tw_event ring;
	struct tw_pt_open_error *failure = &support->shrank_for;
	support->fits = support->wanted;
	while (!tw_pt_ring_open(&support->config, 0, support->fits, &ring, failure)) {
		if (!failure->memory || support->fits == TW_PT_SMALLEST_RING)
			return tw_pt_explain(*failure, support->wanted, 1, err);
		support->fits /= 2;
	}
	support->kernel_clock = tw_event_time_conv(&ring, &support->conv);
	tw_event_close(&ring);
	if (support->fits == support->wanted || may_shrink)
		return true;
	tw_pt_explain(*failure, support->wanted, 1, err);
	err->code = TW_LIMIT;
	bool large = support->fits >> 20;
	tw_error_remedy(err, "%s; --buffer %llu%c fits as it is", err->remedy,
			(unsigned long long)support->fits >> (large ? 20 : 10), large ? 'M' : 'K');
	return false;
}

bool tw_pt_detect(const struct tw_record_options *options, struct tw_pt_support *out,
		  struct tw_error *err)
{
	*out = (struct tw_pt_support){
		.config = { .timing = options->timing,
			    .streaming = tw_streams(options),
			    .kernel = options->kernel },
		.wanted = TW_PT_SMALLEST_RING,
	};
	if (!tw_pt_pmu_read(&out->config.pmu, err) ||
	    (options->kernel && !tw_kernel_check_access(err)))
		return false;
	if (options->buffer > LARGEST_RING)
		return tw_fail(err, TW_LIMIT, "choose a smaller --buffer, or use --full",
			       "a PT ring holds at most %s", tw_show_size(LARGEST_RING).text);
	while (out->wanted < (options->buffer ? options->buffer : TW_DEFAULT_BUFFER))
		out->wanted *= 2;
	// A launched program has been forked by now, and does not inherit this.
	tw_raise_limit(0, RLIMIT_MEMLOCK);
	if (!find_fit(out, !options->buffer, err))
		return false;
	out->meets_errata =
		tw_pt_meets_single_range_errata(&out->config, out->fits, tw_this_kernel());
	if (!out->kernel_clock)
		out->conv = measure_tsc();
	return true;
}
