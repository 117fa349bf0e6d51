#include "collector/session/select_source.h"

#include "base/cleanup.h"
#include "collector/ptrace/procfs.h"
#include "collector/triggers/triggers.h"

static void offer_probe(struct tw_error *err)
{
	tw_cleanup(tw_free) char *typed = tw_procfs_command(getpid());
	tw_error_remedy(
		err,
		"probes need no PT, but patch the running program until tickwise detaches: %s --source probe",
		typed ? typed : "tickwise attach PID");
}

static bool open_best(struct tw_session *session, struct tw_error *err)
{
	const struct tw_record_options *options = session->options;
	if (options->command && (options->only.len || options->except.len))
		return tw_probe_open(session, &session->source, err);
	struct tw_error why_not;
	if (tw_pt_open(session, &session->source, &why_not))
		return true;
	if (why_not.code != TW_UNAVAILABLE || !options->command) {
		*err = why_not;
		if (why_not.code == TW_UNAVAILABLE)
			offer_probe(err);
		return false;
	}
	tw_note(session->notes, "using --source probe, as %s", why_not.cause);
	session->setup = (struct tw_setup){ 0 };
	return tw_probe_open(session, &session->source, err);
}

static bool open_source(struct tw_session *session, struct tw_error *err)
{
	switch (session->options->source) {
	case TW_CHOOSE_PT:
		return tw_pt_open(session, &session->source, err);
	case TW_CHOOSE_PROBE:
		return tw_probe_open(session, &session->source, err);
	case TW_CHOOSE_STEP:
		return tw_step_open(session, &session->source, err);
	default:
		return open_best(session, err);
	}
}

static bool check_fit(const struct tw_run *run, struct tw_error *err)
{
	const struct tw_record_options *options = run->session.options;
	enum tw_source source = run->session.setup.source;
	if (source != TW_SOURCE_PROBE && (options->only.len || options->except.len))
		return tw_fail(err, TW_USAGE,
			       "add --source probe, or narrow the trace with --region",
			       "the %s source records all functions, so it cannot honour %s",
			       tw_source_name(source), options->only.len ? "--only" : "--except");
	// These two are by the wall clock, or under `step` by instructions too.
	const struct tw_duration *timers[] = { &options->every, &options->duration };
	tw_time unused;
	for (size_t i = 0; i < TW_COUNT(timers); i++)
		if (timers[i]->unit != TW_UNIT_NS &&
		    !tw_duration_in(*timers[i], tw_run_unit(run), &unused, err))
			return false;
	return true;
}

static bool set_up_latency(struct tw_run *run, struct tw_error *err)
{
	struct tw_session *session = &run->session;
	tw_time threshold = 0;
	if (session->options->slower_than.value) {
		if (!tw_duration_in(session->options->slower_than, tw_run_unit(run), &threshold,
				    err))
			return false;
		run->slower_than = threshold / TW_TIME_SCALE + 1;
	}
	if (tw_run_unit(run) == TW_UNIT_NS && !tw_latency_open(session, &session->latency, err))
		return false;
	tw_triggers_set_threshold(run, threshold / TW_TIME_SCALE);
	return true;
}

bool tw_choose_source(struct tw_run *run, struct tw_error *err)
{
	const struct tw_record_options *options = run->session.options;
	if (options->full)
		run->session.stream = &run->snapshots.carried;
	if (!open_source(&run->session, err) || !check_fit(run, err))
		return false;
	run->session.setup.trigger =
		tw_spanned_name(options) ? tw_spanned_name(options) : options->trigger_entry;
	return !tw_times_every_call(options) || set_up_latency(run, err);
}
