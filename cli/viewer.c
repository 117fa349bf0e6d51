#include "cli/viewer.h"

#include "base/cleanup.h"
#include "collector/host/clock.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>

// A signal's handler can reach only these.
static int wakeup = -1;
static volatile sig_atomic_t screen_is_stale;

static void on_screen_signal(int signal)
{
	(void)signal;
	int saved = errno;
	screen_is_stale = true;
	eventfd_write(wakeup, 1);
	errno = saved;
}

static void unlock(pthread_mutex_t **lock)
{
	pthread_mutex_unlock(*lock);
}

// Holds the viewer's lock to the end of the scope.
#define HOLD_LOCK(viewer) \
	tw_cleanup(unlock) pthread_mutex_t *lock_ = &(viewer)->lock; \
	pthread_mutex_lock(lock_)

// Replaces a reading that is still unseen, whose interval then joins this one.
static bool take_reading(struct tw_viewer *viewer, struct tw_error *err)
{
	tw_live_reading_free(&viewer->unseen);
	return tw_live_reading_take(viewer->reducer,
				    (double)TW_MAX(viewer->polled - viewer->began, 1) / 1e9,
				    &viewer->unseen, err);
}

// False if there is no new reading.
static bool advance(struct tw_viewer *viewer)
{
	HOLD_LOCK(viewer);
	if (viewer->unseen.seconds == 0)
		return false;
	tw_live_reading_free(&viewer->previous);
	viewer->previous = viewer->latest;
	viewer->latest = viewer->unseen;
	viewer->unseen = (struct tw_live_reading){ 0 };
	viewer->intervals++;
	return true;
}

static bool measure(struct tw_viewer *viewer, struct tw_activity *out, struct tw_error *err)
{
	const struct tw_top_view *view = &viewer->view;
	for (; view->names && viewer->named < viewer->latest.functions.len; viewer->named++)
		tw_short_names_add(view->names, viewer->latest.functions.items[viewer->named].name);
	tw_activity_free(out);
	*out = (struct tw_activity){ .from = view->since_start ? &viewer->start : &viewer->previous,
				     .until = &viewer->latest };
	return tw_activity_measure(out, err) &&
	       tw_activity_arrange(out, view->order, view->filter, err);
}

static void report_catch(struct tw_viewer *viewer)
{
	HOLD_LOCK(viewer);
	struct tw_catch *catching = &viewer->catching;
	if (catching->state == TW_CATCH_WRITTEN) {
		free(viewer->last_caught);
		viewer->last_caught = tw_catch_describe(
			catching, viewer->latest.functions.items[catching->function].name,
			viewer->output);
		tw_view_say(&viewer->view,
			    viewer->last_caught ? strdup(viewer->last_caught) : NULL);
		catching->state = TW_CATCH_NONE;
	} else if (catching->state == TW_CATCH_WAITING &&
		   viewer->latest.functions.items[catching->function].dropped) {
		tw_view_say(&viewer->view,
			    strdup("No longer waiting: --max-overhead has dropped that function."));
		catching->state = TW_CATCH_NONE;
	}
}

static void begin_catch(struct tw_viewer *viewer, const struct tw_activity *activity, bool typed)
{
	const struct tw_activity_row *row = tw_view_selection(&viewer->view, activity);
	struct tw_error why = { 0 };
	tw_time threshold;
	if (!viewer->output)
		tw_error_set(&why, TW_USAGE, "start top with -o FILE",
			     "this folder cannot be written");
	if (!viewer->output ||
	    !tw_catch_threshold(activity, row, typed ? viewer->view.threshold : NULL, &threshold,
				&why)) {
		tw_view_say(&viewer->view,
			    tw_asprintf("No snapshot: %s; %s.", why.cause, why.remedy));
		return;
	}
	tw_view_say(&viewer->view,
		    tw_asprintf("Waiting for a call slower than %s of %s. Esc cancels.",
				tw_show_time(threshold, viewer->latest.summary.unit).text,
				tw_short_name(viewer->view.names, row->live.name)));
	HOLD_LOCK(viewer);
	viewer->catching = tw_catch_begin(viewer->reducer, row->function, threshold);
}

static void cancel_catch(struct tw_viewer *viewer)
{
	HOLD_LOCK(viewer);
	if (viewer->catching.state == TW_CATCH_WAITING)
		viewer->catching.state = TW_CATCH_NONE;
	tw_view_say(&viewer->view, NULL);
}

// Each key acts on the rows as the one before has left them.
static bool handle_keys(struct tw_viewer *viewer, struct tw_activity *activity,
			struct tw_error *err)
{
	for (struct tw_key key; !viewer->was_quit && tw_screen_read_key(&key);) {
		enum tw_top_action action = tw_view_press(&viewer->view, activity, key);
		viewer->was_quit = action == TW_ACTION_QUIT;
		if (action == TW_ACTION_CATCH || action == TW_ACTION_CATCH_OVER)
			begin_catch(viewer, activity, action == TW_ACTION_CATCH_OVER);
		if (action == TW_ACTION_CANCEL)
			cancel_catch(viewer);
		if (action == TW_ACTION_SUSPEND)
			tw_view_say(
				&viewer->view,
				strdup("top cannot be suspended, as the program would wait for it. q quits."));
		if (!measure(viewer, activity, err))
			return false;
	}
	return true;
}

// Waits for a key, a signal or the collector. False if the viewer is to stop.
static bool wait_for_event(struct tw_viewer *viewer)
{
	struct pollfd watched[] = { { wakeup, POLLIN, 0 },
				    { viewer->terminal ? STDIN_FILENO : -1, POLLIN, 0 },
				    { fileno(viewer->tables), 0, 0 } };
	poll(watched, TW_COUNT(watched), -1);
	eventfd_t count;
	eventfd_read(wakeup, &count);
	HOLD_LOCK(viewer);
	return !viewer->must_stop &&
	       !watched[2].revents; // the terminal or the pipe's reader is gone
}

static bool has_shown_enough(const struct tw_viewer *viewer)
{
	return viewer->options->count && viewer->intervals >= viewer->options->count;
}

static bool print_table(struct tw_viewer *viewer, bool even_if_empty, struct tw_error *err)
{
	tw_cleanup(tw_activity_free) struct tw_activity activity = { 0 };
	return measure(viewer, &activity, err) &&
	       ((!activity.calls && !even_if_empty) ||
		tw_top_log_add(&viewer->log, &viewer->subject, &activity, err));
}

static bool print_tables(struct tw_viewer *viewer, struct tw_error *err)
{
	while (!has_shown_enough(viewer) && wait_for_event(viewer))
		if (advance(viewer) && !print_table(viewer, true, err))
			return false;
	return true;
}

static bool update_screen(struct tw_viewer *viewer, struct tw_error *err)
{
	tw_cleanup(tw_activity_free) struct tw_activity activity = { 0 };
	do {
		if (screen_is_stale) {
			screen_is_stale = false;
			tw_screen_reset(stdout);
		}
		if (!handle_keys(viewer, &activity, err))
			return false;
		bool has_advanced = !viewer->view.paused && advance(viewer);
		report_catch(viewer);
		if (((has_advanced || !activity.until) && !measure(viewer, &activity, err)) ||
		    !tw_screen_draw(&viewer->view, &viewer->subject, &activity, err))
			return false;
	} while (!viewer->was_quit && !has_shown_enough(viewer) && wait_for_event(viewer));
	return true;
}

static bool show_screen(struct tw_viewer *viewer, struct tw_error *err)
{
	// These keep ncurses from installing its own, and SIGTSTP from stopping the collector.
	static const int signals[] = { SIGWINCH, SIGCONT, SIGTSTP };
	for (size_t i = 0; i < TW_COUNT(signals); i++)
		sigaction(signals[i],
			  &(struct sigaction){ .sa_handler = on_screen_signal,
					       .sa_flags = SA_RESTART },
			  NULL);
	struct screen *screen = NULL;
	bool shown = tw_screen_open(stdout, stdin, &screen, err);
	tw_terminal_mark_screen(viewer->terminal, shown);
	shown = shown && update_screen(viewer, err);
	tw_screen_close(&screen);
	tw_terminal_mark_screen(viewer->terminal, false);
	for (size_t i = 0; i < TW_COUNT(signals); i++)
		signal(signals[i], SIG_DFL);
	return shown;
}

static void *run(void *context)
{
	struct tw_viewer *viewer = context;
	if ((viewer->terminal ? show_screen : print_tables)(viewer, &viewer->failure))
		viewer->failure.code = TW_OK;
	HOLD_LOCK(viewer);
	viewer->is_done = true;
	return NULL;
}

static bool begin(struct tw_viewer *viewer, const struct tw_setup *setup)
{
	viewer->subject.setup = *setup;
	viewer->subject.setup.command = setup->command ? strdup(setup->command) : NULL;
	viewer->began = viewer->polled;
	viewer->latest.summary.unit =
		tw_source_caps(setup->source)->has_time ? TW_UNIT_NS : TW_UNIT_INSTRUCTIONS;
	if (viewer->terminal)
		tw_terminal_undo_redirection(viewer->terminal);
	wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	viewer->has_begun =
		wakeup >= 0 && !(errno = pthread_create(&viewer->thread, NULL, run, viewer));
	return viewer->has_begun ||
	       tw_fail_errno(&viewer->collector_failure, "cannot start a thread");
}

static enum tw_monitor_request poll_viewer(struct tw_monitor *self,
					   const struct tw_monitor_state *state)
{
	struct tw_viewer *viewer = (struct tw_viewer *)self;
	viewer->polled = tw_clock_ns(CLOCK_MONOTONIC);
	if (!viewer->has_begun && !begin(viewer, state->setup))
		return TW_MONITOR_END;
	HOLD_LOCK(viewer);
	if (tw_catch_finish(&viewer->catching, state->snapshots))
		eventfd_write(wakeup, 1);
	if (viewer->is_done ||
	    (state->interval_ended && !take_reading(viewer, &viewer->collector_failure)))
		return TW_MONITOR_END;
	if (state->interval_ended)
		eventfd_write(wakeup, 1);
	return tw_catch_fires(&viewer->catching, viewer->reducer, state->snapshots)
		       ? TW_MONITOR_SNAPSHOT
		       : TW_MONITOR_GO_ON;
}

struct tw_monitor *tw_viewer_monitor(struct tw_viewer *viewer)
{
	const struct tw_viewer_options *options = viewer->options;
	viewer->monitor = (struct tw_monitor){ options->interval, poll_viewer };
	viewer->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	viewer->view = (struct tw_top_view){ .order = options->order, .selected = TW_NO_SELECTION };
	snprintf(viewer->view.filter, sizeof(viewer->view.filter), "%s",
		 options->filter ? options->filter : "");
	if (options->format == TW_FORMAT_TEXT && !options->full_names)
		viewer->view.names = tw_short_names_create(NULL, NULL);
	viewer->log = (struct tw_top_log){ { viewer->tables, options->format,
					     .names = viewer->view.names },
					   .limit = options->limit };
	return &viewer->monitor;
}

// Returns whether the viewer had ended by itself.
static bool ask_to_stop(struct tw_viewer *viewer)
{
	HOLD_LOCK(viewer);
	viewer->must_stop = true;
	eventfd_write(wakeup, 1);
	return viewer->is_done;
}

// Tables end with the rest of the last interval. A screen leaves nothing behind, so unless the user
// has quit it, a table of the whole run takes its place.
static bool print_rest(struct tw_viewer *viewer, bool was_done, struct tw_error *err)
{
	if (viewer->terminal ? viewer->was_quit : was_done || has_shown_enough(viewer))
		return true;
	viewer->view.since_start = viewer->terminal;
	return take_reading(viewer, err) && advance(viewer) &&
	       print_table(viewer, viewer->intervals == 1, err);
}

bool tw_viewer_finish(struct tw_viewer *viewer, struct tw_error *err)
{
	struct tw_error *failure = &viewer->failure;
	bool was_done = viewer->has_begun && ask_to_stop(viewer);
	if (viewer->has_begun)
		pthread_join(viewer->thread, NULL);
	if (viewer->terminal) {
		tw_terminal_undo_redirection(viewer->terminal);
		tw_terminal_print_held(viewer->terminal);
	}
	if (viewer->collector_failure.code)
		*failure = viewer->collector_failure;
	bool shown =
		!failure->code && (!viewer->has_begun || print_rest(viewer, was_done, failure));
	shown = tw_top_log_finish(&viewer->log, shown ? failure : &(struct tw_error){ 0 }) && shown;
	fflush(viewer->tables);
	report_catch(viewer);
	if (viewer->last_caught)
		tw_note(stderr, "%s", viewer->last_caught);
	tw_live_reading_free(&viewer->previous);
	tw_live_reading_free(&viewer->latest);
	tw_live_reading_free(&viewer->unseen);
	tw_view_say(&viewer->view, NULL);
	tw_short_names_destroy(&viewer->view.names);
	free(viewer->last_caught);
	free((char *)viewer->subject.setup.command);
	tw_close_fd(&wakeup);
	if (shown || failure->code == TW_STOPPED)
		return true;
	*err = *failure;
	return false;
}
