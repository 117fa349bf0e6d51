#include "collector/control/record.h"

#include "base/cleanup.h"
#include "collector/control/attach.h"
#include "collector/control/lifecycle.h"
#include "collector/control/loop.h"
#include "collector/control/select_source.h"
#include "collector/host/clock.h"
#include "collector/host/machine.h"
#include "collector/ptrace/guardian/guardian.h"
#include "collector/snapshots/write.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

// Signals are read from a descriptor, so the program inherits its dispositions untouched.
static bool listen_for_signals(sigset_t *original, int *fd, struct tw_error *err)
{
	static const int signals[] = {
		SIGINT, SIGTERM, SIGQUIT, SIGUSR2, SIGCHLD, SIGPIPE, SIGXFSZ
	};
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < TW_COUNT(signals); i++)
		sigaddset(&set, signals[i]);
	struct sigaction hangup;
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) // not nohup
		sigaddset(&set, SIGHUP);
	sigprocmask(SIG_BLOCK, &set, original);
	*fd = signalfd(-1, &set, SFD_CLOEXEC);
	return *fd >= 0 || tw_fail_errno(err, "cannot listen for signals");
}

// Otherwise a socket or the recording could get descriptor 2 and receive our messages. These close
// on exec, so the program still finds its streams closed.
static void fill_closed_streams(void)
{
	int fd;
	while ((fd = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && fd <= 2)
		continue;
	tw_close_fd(&fd);
}

// The child is forked before a source is opened, so that it inherits nothing of one.
static bool start(struct tw_control *control, struct tw_outcome *out, struct tw_error *err)
{
	const struct tw_record_options *options = control->session->options;
	fill_closed_streams();
	if (!listen_for_signals(&out->mask, &out->signal_fd, err) ||
	    !tw_guardian_start(&control->session->tracee.guardian, err))
		return false;
	int32_t guardian = control->session->tracee.guardian->pid;
	if (options->command &&
	    !tw_child_start(options->command, &out->mask, guardian, &out->child, err))
		return false;
	// Each traced process or thread may take descriptors, here and in the guardian.
	tw_raise_limit(0, RLIMIT_NOFILE);
	tw_raise_limit(guardian, RLIMIT_NOFILE);
	if (!tw_select_source(control->snapshots, err))
		return false;
	tw_triggers_init(control->triggers, control->snapshots);
	return options->command ? tw_attach_child(control, &out->child, &out->exec_error, err)
				: tw_attach_running(control, options->pid, err);
}

// Saves whatever still can be saved, and reports the first failure.
static bool finish(struct tw_control *control, bool ok, struct tw_outcome *out,
		   struct tw_error *err)
{
	struct tw_session *session = control->session;
	struct tw_error later;
	session->ending = true;
	ok = ok && (!session->writer || tw_snapshots_take_last(control->snapshots, err));
	tw_vec_each(each, &session->recorders)
		if (session->writer && (*each)->finish)
			ok = (*each)->finish(*each, ok ? err : &later) && ok;
	if (!ok && !control->program_started && out->child.pid && !out->exec_error)
		kill(out->child.pid, SIGKILL);
	int32_t guardian = session->tracee.guardian ? session->tracee.guardian->pid : 0;
	size_t lingering = tw_guardian_shutdown(&session->tracee.guardian);
	if (lingering && !session->options->command)
		tw_note(session->notes,
			"%s (%d) stays until the blocking system call%s of %zu thread%s end%s; until then no debugger can attach",
			TW_GUARDIAN_NAME, guardian, lingering == 1 ? "" : "s", lingering,
			lingering == 1 ? "" : "s", lingering == 1 ? "s" : "");
	if (!session->writer)
		return ok;
	ok = tw_snapshots_write(control->snapshots, ok ? err : &later) && ok;
	out->exited = session->last.pid && session->last.pid == control->root;
	if (session->options->output_needs_snapshot && !control->snapshots->written)
		return ok;
	tw_writer_omit(session->writer, TW_OMITTED_REST,
		       !ok && err->code == TW_NO_MEMORY ? TW_CAUSE_MEMORY : TW_CAUSE_ERROR, !ok);
	tw_writer_clock(session->writer, tw_session_now(session), tw_clock_ns(CLOCK_REALTIME));
	ok = tw_writer_finish(session->writer, ok ? err : &later) && ok;
	tw_dso_cache_finish(&control->modules->dsos, session->notes);
	out->has_file = true;
	out->has_probes = session->caps->patches_code;
	out->snapshots = control->snapshots->written;
	out->bytes = tw_writer_size(session->writer);
	out->hit = control->snapshots->hits || control->triggers->entered_region;
	return ok;
}

static void release(struct tw_control *control)
{
	struct tw_session *session = control->session;
	tw_lifecycle_free(control->snapshots);
	tw_vec_each(each, &session->recorders)
		if ((*each)->destroy)
			(*each)->destroy(*each);
	tw_names_free(&control->triggers->names);
	tw_snapshots_free(control->snapshots);
	tw_dso_cache_free(&control->modules->dsos);
	tw_writer_destroy(&session->writer);
	free((char *)session->setup.command);
}

bool tw_record(const struct tw_record_options *options, FILE *notes, struct tw_outcome *out,
	       struct tw_error *err)
{
	*out = (struct tw_outcome){ .child.socket = -1, .signal_fd = -1 };
	if (!tw_record_options_check(options, err))
		return false;
	struct tw_session session = { .options = options,
				      .notes = notes,
				      .by_region = options->region != NULL };
	struct tw_modules modules = { .session = &session };
	struct tw_snapshots snapshots = { .session = &session, .modules = &modules };
	session.backlog = &snapshots.backlog;
	struct tw_triggers triggers = { 0 };
	tw_cleanup(release) struct tw_control control = { .session = &session,
							  .modules = &modules,
							  .snapshots = &snapshots,
							  .triggers = &triggers };
	bool ok = start(&control, out, err) &&
		  tw_loop(&control, out->signal_fd, &out->interrupted, err);
	return finish(&control, ok, out, err) &&
	       (!options->command || !session.writer || tw_names_all_found(&triggers.names, err));
}

int tw_record_close(struct tw_outcome *outcome)
{
	if (outcome->signal_fd < 0)
		return 0;
	int status = outcome->child.pid ? tw_child_wait(&outcome->child, outcome->signal_fd) : 0;
	struct signalfd_siginfo late;
	fcntl(outcome->signal_fd, F_SETFL, O_NONBLOCK);
	while (read(outcome->signal_fd, &late, sizeof(late)) > 0)
		continue;
	close(outcome->signal_fd);
	sigprocmask(SIG_SETMASK, &outcome->mask, NULL);
	return status;
}
