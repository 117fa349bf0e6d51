#include "cli/terminal.h"

#include "base/cleanup.h"
#include "base/file.h"

#include <curses.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <term.h>

struct tw_terminal_modes {
	struct termios original, raw;
	bool screen_is_open;
	off_t printed; // of the held output
};

static bool load_terminfo(void)
{
	int status;
	return setupterm(NULL, STDOUT_FILENO, &status) == OK;
}

bool tw_terminal_is_usable(void)
{
	if (!isatty(STDIN_FILENO) || tcgetpgrp(STDOUT_FILENO) != getpgrp() || !load_terminfo())
		return false;
	bool can_address = cursor_address;
	del_curterm(cur_term);
	return can_address;
}

void tw_terminal_print_held(struct tw_terminal *terminal)
{
	char bytes[1 << 16];
	ssize_t len;
	while (terminal->modes &&
	       (len = pread(fileno(terminal->held), bytes, sizeof(bytes),
			    terminal->modes->printed)) > 0 &&
	       tw_write_all(STDOUT_FILENO, bytes, len))
		terminal->modes->printed += len;
}

static void close_screen(const struct tw_terminal_modes *modes)
{
	// The shell may have set modes of its own by now, and those must stay.
	struct termios now = { 0 };
	if (!tcgetattr(STDOUT_FILENO, &now) && now.c_lflag == modes->raw.c_lflag &&
	    now.c_iflag == modes->raw.c_iflag)
		tcsetattr(STDOUT_FILENO, TCSANOW, &modes->original);
	if (!load_terminfo())
		return;
	const char *sequences[] = { exit_attribute_mode, cursor_normal, keypad_local,
				    exit_ca_mode };
	for (size_t i = 0; i < sizeof(sequences) / sizeof(*sequences); i++)
		if (sequences[i])
			putp(sequences[i]);
	fflush(stdout);
}

// With SIGTTOU blocked it may use the terminal from a process group of its own, where a signal to
// the whole job does not reach it.
_Noreturn static void keep(struct tw_terminal *terminal, pid_t parent)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	setpgid(0, 0);
	prctl(PR_SET_NAME, "tw-terminal");
	prctl(PR_SET_PDEATHSIG, SIGHUP);
	while (getppid() == parent)
		sigwaitinfo(&all, NULL);
	if (terminal->modes->screen_is_open)
		close_screen(terminal->modes);
	tw_terminal_print_held(terminal);
	_exit(0);
}

static bool redirect(struct tw_terminal *terminal)
{
	tw_cleanup(tw_close_fd) int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (isatty(fd) &&
		    ((terminal->streams[fd] = fcntl(fd, F_DUPFD_CLOEXEC, 3)) < 0 ||
		     dup2(fd == STDIN_FILENO ? nothing : fileno(terminal->held), fd) < 0))
			return false;
	return true;
}

bool tw_terminal_take(struct tw_terminal *terminal, struct tw_error *err)
{
	*terminal = (struct tw_terminal){ .held = tmpfile(), .streams = { -1, -1, -1 } };
	if (!terminal->held || fcntl(fileno(terminal->held), F_SETFL, O_APPEND) ||
	    fcntl(fileno(terminal->held), F_SETFD, FD_CLOEXEC))
		return tw_fail_errno(err, "cannot make a temporary file");
	setlinebuf(terminal->held);
	void *shared = mmap(NULL, sizeof(*terminal->modes), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		return tw_fail_memory(err);
	terminal->modes = shared;
	tcgetattr(STDOUT_FILENO, &terminal->modes->original);
	pid_t self = getpid();
	if (!(terminal->keeper = fork()))
		keep(terminal, self);
	return (terminal->keeper > 0 && redirect(terminal)) ||
	       tw_fail_errno(err, "cannot take over the terminal");
}

void tw_terminal_undo_redirection(struct tw_terminal *terminal)
{
	for (int fd = STDIN_FILENO; terminal->held && fd <= STDERR_FILENO; fd++) {
		if (terminal->streams[fd] >= 0)
			dup2(terminal->streams[fd], fd);
		tw_close_fd(&terminal->streams[fd]);
		terminal->streams[fd] = -1;
	}
}

void tw_terminal_mark_screen(struct tw_terminal *terminal, bool open)
{
	tcgetattr(STDOUT_FILENO, &terminal->modes->raw);
	terminal->modes->screen_is_open = open;
}

void tw_terminal_release(struct tw_terminal *terminal)
{
	tw_terminal_undo_redirection(terminal);
	tw_terminal_print_held(terminal);
	if (terminal->keeper > 0 && !kill(terminal->keeper, SIGKILL))
		waitpid(terminal->keeper, NULL, 0);
	if (terminal->modes)
		munmap(terminal->modes, sizeof(*terminal->modes));
	tw_close_file(&terminal->held);
	*terminal = (struct tw_terminal){ 0 };
}
