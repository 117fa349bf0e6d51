#include "collector/control/launch.h"

#include "base/cleanup.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

_Noreturn static void exec_child(char **command, const sigset_t *mask, int32_t tracer, int socket)
{
	// Yama lets only ancestors trace, unless announced otherwise. Without Yama this just fails.
	prctl(PR_SET_PTRACER, tracer);
	char go = 0;
	if (send(socket, &go, 1, MSG_NOSIGNAL) != 1 || read(socket, &go, 1) != 1)
		_exit(125);
	sigprocmask(SIG_SETMASK, mask, NULL);
	execvp(command[0], command);
	int error = errno;
	send(socket, &error, sizeof(error), MSG_NOSIGNAL);
	_exit(error == ENOENT ? 127 : 126);
}

bool tw_child_start(char **command, const sigset_t *mask, int32_t tracer, struct tw_child *out,
		    struct tw_error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
		return tw_fail_errno(err, "cannot make a socket");
	int32_t pid = fork();
	if (pid == 0) {
		close(ends[0]);
		exec_child(command, mask, tracer, ends[1]);
	}
	close(ends[1]);
	*out = (struct tw_child){ .pid = pid > 0 ? pid : 0, .socket = ends[0] };
	// If SIGCHLD were ignored, the child's status would be lost.
	signal(SIGCHLD, SIG_DFL);
	char ready;
	return (pid > 0 && read(out->socket, &ready, 1) == 1) ||
	       tw_fail_errno(err, "cannot start %s", command[0]);
}

int tw_child_release(struct tw_child *child)
{
	int error = 0;
	if (send(child->socket, "", 1, MSG_NOSIGNAL) == 1)
		recv(child->socket, &error, sizeof(error), 0);
	close(child->socket);
	child->socket = -1;
	return error;
}

int tw_child_wait(struct tw_child *child, int signal_fd)
{
	tw_close_fd(&child->socket);
	int status = 0;
	struct signalfd_siginfo info;
	while (waitpid(child->pid, &status, WNOHANG) == 0) {
		if (read(signal_fd, &info, sizeof(info)) != sizeof(info))
			continue;
		int signal = (int)info.ssi_signo;
		if (tw_is_quit_signal(signal) && info.ssi_code != SI_KERNEL &&
		    (int32_t)info.ssi_pid != child->pid)
			kill(child->pid, signal);
	}
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
