#include "collector/control/select_source.h"

#include "base/cleanup.h"
#include "collector/jit/jit.h"
#include "collector/kernel/recorder.h"
#include "collector/ptrace/procfs.h"
#include "collector/sampler/sampler.h"
#include "collector/snapshots/live.h"

static void suggest_probe(const struct tw_record_options *options, struct tw_error *err)
{
	tw_cleanup(tw_free) char *typed = tw_procfs_command(getpid());
	tw_error_remedy(
		err,
		"probes need no PT, but patch the running program until tickwise detaches: %s --source probe%s",
		typed ? typed : "tickwise attach PID",
		options->max_overhead > 0 ? "" : " --max-overhead 10");
}

static bool open_auto(struct tw_session *session, struct tw_error *err)
{
	const struct tw_record_options *options = session->options;
	if (options->kernel)
		return tw_pt_open(session, err);
	if (options->command && tw_probe_only_option(options))
		return tw_probe_open(session, err);
	struct tw_error why_not;
	if (tw_pt_open(session, &why_not))
		return true;
	if (why_not.code != TW_UNAVAILABLE || !options->command) {
		*err = why_not;
		if (why_not.code == TW_UNAVAILABLE)
			suggest_probe(options, err);
		return false;
	}
	tw_note(session->notes, "using --source probe, as %s", why_not.cause);
	session->setup = (struct tw_setup){ 0 };
	return tw_probe_open(session, err);
}

static bool open_source(struct tw_session *session, struct tw_error *err)
{
	switch (session->options->source) {
	case TW_CHOOSE_PT:
		return tw_pt_open(session, err);
	case TW_CHOOSE_PROBE:
		return tw_probe_open(session, err);
	case TW_CHOOSE_STEP:
		return tw_step_open(session, err);
	default:
		return open_auto(session, err);
	}
}

static enum tw_unit unit_of(const struct tw_session *session)
{
	return session->caps->has_time ? TW_UNIT_NS : TW_UNIT_INSTRUCTIONS;
}

static bool check_supported(const struct tw_session *session, struct tw_error *err)
{
	const struct tw_record_options *options = session->options;
	if (!session->caps->patches_code && tw_probe_only_option(options))
		return tw_fail(err, TW_USAGE,
			       "add --source probe, or narrow the trace with --region",
			       "the %s source records all functions, so it cannot honour %s",
			       session->caps->name, tw_probe_only_option(options));
	if (options->kernel && !session->caps->traces_kernel)
		return tw_fail(
			err, TW_USAGE, "use --source pt, or leave out --kernel",
			"the %s source records only user space, so it cannot honour --kernel",
			session->caps->name);
	// These may always be in wall-clock time, and in instructions if the source counts those.
	const struct tw_duration *timers[] = { &options->every, &options->duration };
	tw_time unused;
	for (size_t i = 0; i < TW_COUNT(timers); i++)
		if (timers[i]->unit != TW_UNIT_NS &&
		    !tw_duration_in(*timers[i], unit_of(session), &unused, err))
			return false;
	return true;
}

static bool set_up_latency(struct tw_snapshots *snapshots, struct tw_error *err)
{
	struct tw_session *session = snapshots->session;
	tw_time threshold = 0;
	if (session->options->slower_than.value) {
		if (!tw_duration_in(session->options->slower_than, unit_of(session), &threshold,
				    err))
			return false;
		snapshots->min_duration = threshold / TW_TIME_SCALE + 1;
	}
	if (session->caps->has_time && !session->source->timer) {
		if (!tw_latency_open(session, &session->recorders.items[session->recorders.len],
				     err))
			return false;
		session->recorders.len++;
	}
	tw_snapshots_set_threshold(snapshots, threshold / TW_TIME_SCALE);
	return true;
}

// Samples go into snapshots only, so a summary alone need not pay for them.
static bool needs_samples(const struct tw_record_options *options)
{
	return !options->summary || tw_trigger_name(options) || options->every.value ||
	       options->sampling.events.len;
}

bool tw_select_source(struct tw_snapshots *snapshots, struct tw_error *err)
{
	struct tw_session *session = snapshots->session;
	const struct tw_record_options *options = session->options;
	if (options->full)
		session->stream = &snapshots->backlog;
	if (!open_source(session, err))
		return false;
	tw_session_add_recorder(session, session->source);
	if (options->summary && !tw_live_open(session, err))
		return false;
	session->caps = tw_source_caps(session->setup.source);
	session->setup.trigger = tw_trigger_name(options);
	return check_supported(session, err) && tw_kernel_recorder_open(session, err) &&
	       (!tw_times_every_call(options) || set_up_latency(snapshots, err)) &&
	       tw_jit_open(session, err) &&
	       (!needs_samples(options) || tw_sampler_open(session, &options->sampling, err));
}
