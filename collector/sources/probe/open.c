// open.c: sets the probes up, as a source or as the latency trigger of another.
#include "collector/sources/probe/source.h"

#include <math.h>
#include <sys/eventfd.h>

enum {
	POLL_PERIOD_MS = 10,
	TIMEOUT_SECONDS = 5,
};

#define LARGEST_RING (16ULL << 30)

static struct tw_arena_header arena_header(const struct tw_calibration *calibration, bool streaming)
{
	const struct tw_probe_costs *costs = &calibration->costs;
	double per_ps = 256 * calibration->ticks_per_ns / 1000;
	return (struct tw_arena_header){
		.threshold = UINT64_MAX,
		.timeout = TIMEOUT_SECONDS * 1e9 * calibration->ticks_per_ns,
		.streaming = streaming,
		.call_cost = (costs->between[0][1] + costs->watched[0]) * per_ps,
		.event_cost = (costs->between[0][0] + costs->between[1][1] + costs->between[0][1] +
			       costs->between[1][0]) *
			      per_ps / 4,
	};
}

static bool open_prober(struct tw_session *session, bool records, uint64_t ring_bytes,
			struct tw_recorder **out, struct tw_error *err)
{
	const struct tw_record_options *options = session->options;
	struct tw_calibration calibration;
	if (!tw_calibrate(options->timing == TW_TIMING_LIGHT, &calibration, err))
		return false;
	struct tw_prober *prober = calloc(1, sizeof(*prober));
	if (!prober)
		return tw_fail_memory(err);
	prober->recorder = tw_prober_recorder;
	prober->recorder.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	prober->recorder.period_ms = records ? POLL_PERIOD_MS : 0;
	prober->session = session;
	prober->filter = (struct tw_probe_filter){ options, records,
						   calloc(options->only.len + 1, sizeof(bool)) };
	prober->calibration = calibration;
	prober->settings =
		(struct tw_arena_settings){ arena_header(&calibration, records && options->full),
					    ring_bytes, prober->recorder.fd };
	prober->next_function = TW_SAMPLE_FUNCTION + 1;
	if (prober->recorder.fd < 0 || !prober->filter.only_used) {
		tw_error_set_errno(err, "cannot set up the probes");
		prober->recorder.destroy(&prober->recorder);
		return false;
	}
	*out = &prober->recorder;
	return true;
}

bool tw_probe_open(struct tw_session *session, struct tw_error *err)
{
	const struct tw_record_options *options = session->options;
	if (options->buffer > LARGEST_RING)
		return tw_fail(err, TW_LIMIT, "use a smaller --buffer, or --full",
			       "a probe ring holds at most %s", tw_show_size(LARGEST_RING).text);
	uint64_t ring_bytes = TW_SMALLEST_RING;
	while (ring_bytes < (options->buffer ? options->buffer : TW_DEFAULT_BUFFER))
		ring_bytes *= 2;
	if (!open_prober(session, true, ring_bytes, &session->source, err))
		return false;

	const struct tw_calibration *calibration =
		&((struct tw_prober *)session->source)->calibration;
	session->caps = (struct tw_recording_caps){ .has_time = true, .patches_code = true };
	struct tw_setup *setup = &session->setup;
	setup->source = TW_SOURCE_PROBE;
	setup->buffer_bytes = options->full ? 0 : ring_bytes;
	setup->conv = tw_time_conv_for_hz(llround(calibration->ticks_per_ns * 1e9));
	setup->conv.zero +=
		calibration->began.ns - tw_perf_time(&setup->conv, calibration->began.tsc);
	return true;
}

bool tw_latency_open(struct tw_session *session, struct tw_recorder **out, struct tw_error *err)
{
	return open_prober(session, false, TW_SMALLEST_RING, out, err);
}
