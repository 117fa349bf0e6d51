#include "collector/session/record.h"

#include "base/cleanup.h"
#include "collector/ptrace/guardian/client.h"
#include "collector/session/attach.h"
#include "collector/session/lifecycle.h"
#include "collector/session/loop.h"
#include "collector/session/select_source.h"
#include "collector/triggers/names.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

// Signals are read from a descriptor, so the program inherits its dispositions untouched.
static bool listen_for_signals(bool attaching, sigset_t *original, int *fd, struct tw_error *err)
{
	static const int heard[] = { SIGINT, SIGTERM, SIGQUIT, SIGUSR2, SIGCHLD, SIGPIPE, SIGXFSZ };
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < TW_COUNT(heard); i++)
		sigaddset(&set, heard[i]);
	struct sigaction hangup;
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) // not nohup
		sigaddset(&set, SIGHUP);
	// Ctrl-Z would leave somebody else's program waiting for us.
	if (attaching)
		sigaddset(&set, SIGTSTP);
	sigprocmask(SIG_BLOCK, &set, original);
	*fd = signalfd(-1, &set, SFD_CLOEXEC);
	return *fd >= 0 || tw_fail_errno(err, "cannot listen for signals");
}

// Each traced process or thread may take descriptors, here and in the guardian.
static void allow_many_files(int32_t pid)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	prlimit(pid, RLIMIT_NOFILE, &limit, NULL);
}

// Else a socket or the recording could become stderr. The program finds them closed all the same.
static void fill_closed_streams(void)
{
	int fd;
	while ((fd = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && fd <= 2)
		continue;
	tw_close_fd(&fd);
}

// The child is forked before a source is opened, so that it inherits nothing of one.
static bool start(struct tw_run *run, struct tw_outcome *out, struct tw_error *err)
{
	const struct tw_record_options *options = run->session.options;
	fill_closed_streams();
	if (!listen_for_signals(!options->command, &out->mask, &out->signal_fd, err) ||
	    !tw_guardian_start(&run->session.guardian, err))
		return false;
	int32_t guardian = tw_guardian_pid(run->session.guardian);
	if (options->command &&
	    !tw_child_start(options->command, &out->mask, guardian, &out->child, err))
		return false;
	allow_many_files(0);
	allow_many_files(guardian);
	if (!tw_choose_source(run, err))
		return false;
	return options->command ? tw_join_child(run, &out->child, &out->exec_error, err)
				: tw_join_running(run, options->pid, err);
}

// The first failure is the one to report, but whatever can still be saved is.
static bool wind_up(struct tw_run *run, bool well, struct tw_outcome *out, struct tw_error *err)
{
	struct tw_session *session = &run->session;
	struct tw_error later;
	run->ending = true;
	well = well && (!run->recording || tw_snapshots_take_last(run, err));
	tw_run_each_recorder(recorder, run) if (run->recording) well =
		tw_recorder_try(recorder, finish, well ? err : &later) && well;
	if (!well && !run->program_started && out->child.pid && !out->exec_error)
		kill(out->child.pid, SIGKILL);
	tw_guardian_shutdown(&session->guardian);
	if (!run->recording)
		return well;
	well = tw_snapshots_write(run, well ? err : &later) && well;
	tw_writer_clock(session->writer, tw_run_now(run), tw_wall_ns());
	well = tw_writer_finish(session->writer, well ? err : &later) && well;
	out->has_file = true;
	out->snapshots = run->snapshots.written;
	out->bytes = tw_writer_size(session->writer);
	out->hit = run->snapshots.hits || run->entered_region;
	out->interrupted = run->interrupted;
	return well;
}

static void release(struct tw_run *run)
{
	struct tw_session *session = &run->session;
	tw_family_free(run);
	if (session->latency && session->latency->ops->destroy)
		session->latency->ops->destroy(session->latency);
	if (session->source && session->source->ops->destroy)
		session->source->ops->destroy(session->source);
	tw_snapshots_free(&run->snapshots);
	tw_shelf_free(&run->shelf);
	tw_writer_destroy(&session->writer);
	free(run->command);
}

bool tw_record(const struct tw_record_options *options, FILE *notes, struct tw_outcome *out,
	       struct tw_error *err)
{
	*out = (struct tw_outcome){ .child.socket = -1, .signal_fd = -1 };
	tw_cleanup(release) struct tw_run run = { .session = { .options = options, .notes = notes },
						  .by_region = options->region != NULL };
	if (!tw_record_options_check(options, err))
		return false;
	bool well = start(&run, out, err) && tw_loop(&run, out->signal_fd, err);
	return wind_up(&run, well, out, err) &&
	       (!options->command || !run.recording || tw_names_all_found(&run, err));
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
