#include "collector/ptrace/guardian/remainder.h"

#include "base/cleanup.h"
#include "base/vec.h"
#include "collector/ptrace/descriptor.h"
#include "collector/ptrace/protocol.h"
#include "collector/ptrace/stub_table.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define MAX_RW_COUNT 0x7ffff000ull // the most bytes that the kernel moves in one call

// How a call's arguments say what to transfer.
enum transfer_shape {
	SHAPE_NONE,
	SHAPE_BUFFER,   // an address and a length
	SHAPE_COUNT,    // a length; the kernel moves the offsets
	SHAPE_VECTOR,   // iovecs and their number
	SHAPE_MESSAGE,  // a msghdr
	SHAPE_MESSAGES, // mmsghdrs and their number
	SHAPE_EVENTS,   // the least and the most io_events, and their address
	SHAPE_RING,     // io_uring_enter, which returns what it submitted however its wait ends
};

enum timeout_form { TIMEOUT_NONE, TIMEOUT_MS, TIMEOUT_TIMESPEC, TIMEOUT_RING, TIMEOUT_SOCKET };

// Arguments are numbered from 1, so that 0 means none.
struct tw_blocking_call {
	uint16_t number;
	enum transfer_shape shape;
	uint8_t data, fd, message_flags;
	bool writes;
	enum timeout_form timeout;
	uint8_t timeout_argument;
	int timeout_error;
};

#define ON_FD(fd_, writes_) \
	.fd = (fd_), .writes = (writes_), .timeout = TIMEOUT_SOCKET, .timeout_error = EAGAIN
#define TIMED(form, argument, error) \
	.timeout = (form), .timeout_argument = (argument), .timeout_error = (error)

static const struct tw_blocking_call calls[] = {
	{ SYS_write, SHAPE_BUFFER, 2, ON_FD(1, true) },
	{ SYS_writev, SHAPE_VECTOR, 2, ON_FD(1, true) },
	{ SYS_pwritev2, SHAPE_VECTOR, 2, ON_FD(1, true) },
	{ SYS_sendto, SHAPE_BUFFER, 2, ON_FD(1, true), .message_flags = 4 },
	{ SYS_sendmsg, SHAPE_MESSAGE, 2, ON_FD(1, true), .message_flags = 3 },
	{ SYS_sendmmsg, SHAPE_MESSAGES, 2, ON_FD(1, true), .message_flags = 4 },
	{ SYS_sendfile, SHAPE_COUNT, 4, ON_FD(1, true) },
	{ SYS_splice, SHAPE_COUNT, 5, ON_FD(3, true) },
	{ SYS_copy_file_range, SHAPE_COUNT, 5, ON_FD(3, true) },
	{ SYS_read, SHAPE_BUFFER, 2, ON_FD(1, false) },
	{ SYS_readv, SHAPE_VECTOR, 2, ON_FD(1, false) },
	{ SYS_preadv2, SHAPE_VECTOR, 2, ON_FD(1, false) },
	{ SYS_recvfrom, SHAPE_BUFFER, 2, ON_FD(1, false), .message_flags = 4 },
	{ SYS_recvmsg, SHAPE_MESSAGE, 2, ON_FD(1, false), .message_flags = 3 },
	{ SYS_recvmmsg, SHAPE_MESSAGES, 2, ON_FD(1, false), .message_flags = 4 },
	{ SYS_accept, ON_FD(1, false) },
	{ SYS_accept4, ON_FD(1, false) },
	{ SYS_connect, ON_FD(1, true) },
	{ SYS_getrandom, SHAPE_BUFFER, .data = 1 },
	{ SYS_epoll_wait, TIMED(TIMEOUT_MS, 4, 0) },
	{ SYS_epoll_pwait, TIMED(TIMEOUT_MS, 4, 0) },
	{ SYS_epoll_pwait2, TIMED(TIMEOUT_TIMESPEC, 4, 0) },
	{ SYS_rt_sigtimedwait, TIMED(TIMEOUT_TIMESPEC, 3, EAGAIN) },
	{ SYS_semop, TIMED(TIMEOUT_NONE, 0, 0) },
	{ SYS_semtimedop, TIMED(TIMEOUT_TIMESPEC, 4, EAGAIN) },
	{ SYS_io_getevents, SHAPE_EVENTS, 2, TIMED(TIMEOUT_TIMESPEC, 5, 0) },
	{ SYS_io_pgetevents, SHAPE_EVENTS, 2, TIMED(TIMEOUT_TIMESPEC, 5, 0) },
	{ SYS_io_uring_enter, SHAPE_RING, 2, TIMED(TIMEOUT_RING, 5, ETIME) },
};

static unsigned long long *argument_in(struct user_regs_struct *registers, unsigned number)
{
	unsigned long long *all[] = { &registers->rdi, &registers->rsi, &registers->rdx,
				      &registers->r10, &registers->r8,  &registers->r9 };
	return all[number - 1];
}

static uint64_t argument(const struct tw_call_site *site, unsigned number)
{
	return number ? *argument_in((struct user_regs_struct *)site->registers, number) : 0;
}

static bool load(const struct tw_call_site *site, uint64_t address, void *bytes, size_t len)
{
	return pread(site->memory_fd, bytes, len, (off_t)address) == (ssize_t)len;
}

// 0 for no timeout, or for one of more than a century.
static uint64_t load_timeout(const struct tw_call_site *site, uint64_t address)
{
	struct timespec time;
	bool given = address && load(site, address, &time, sizeof(time)) &&
		     (uint64_t)time.tv_sec < UINT32_MAX;
	return given ? time.tv_sec * 1000 * TW_MS + time.tv_nsec : 0;
}

static uint64_t find_timeout(const struct tw_call_site *site, const struct tw_blocking_call *call)
{
	// Newer flags make the timeout absolute, or put it elsewhere.
	const uint32_t known = 2 * IORING_ENTER_REGISTERED_RING - 1;
	uint64_t value = argument(site, call->timeout_argument);
	uint32_t ring_flags = argument(site, 4);
	struct io_uring_getevents_arg extended;
	if (call->timeout == TIMEOUT_MS)
		return (int32_t)value > 0 ? (int32_t)value * TW_MS : 0;
	if (call->timeout == TIMEOUT_TIMESPEC)
		return load_timeout(site, value);
	if (call->timeout == TIMEOUT_RING && (ring_flags & IORING_ENTER_EXT_ARG) &&
	    !(ring_flags & ~known) && load(site, value, &extended, sizeof(extended)))
		return load_timeout(site, extended.ts);
	return 0;
}

// A kernel that splits control messages, or counts zero-copy calls, would show a second call.
static bool socket_transfers_all(const struct tw_call_site *site,
				 const struct tw_blocking_call *call,
				 const struct tw_descriptor *socket)
{
	uint32_t flags = argument(site, call->message_flags);
	struct msghdr header;
	if (flags & (MSG_DONTWAIT | MSG_ZEROCOPY | MSG_OOB | MSG_ERRQUEUE))
		return false;
	if (call->shape == SHAPE_MESSAGES)
		return call->writes ? !socket->is_stream
				    : !(flags & MSG_WAITFORONE) && !argument(site, 5);
	if (call->writes || !socket->is_stream)
		return socket->is_stream;
	if (call->shape == SHAPE_MESSAGE && socket->is_local &&
	    (!load(site, argument(site, call->data), &header, sizeof(header)) ||
	     header.msg_control))
		return false;
	return flags & MSG_WAITALL;
}

// Whether the call, on this kind of file, returns only when it has transferred all that it can.
static bool transfers_all(const struct tw_call_site *site, const struct tw_blocking_call *call,
			  const struct tw_descriptor *file)
{
	if (call->number == SYS_pwritev2 && (argument(site, 6) & RWF_NOWAIT))
		return false;
	switch (file->kind) {
	case TW_FILE_SOCKET:
		return file->blocks && socket_transfers_all(site, call, file);
	case TW_FILE_PIPE:
		return file->blocks && call->writes && call->shape != SHAPE_COUNT;
	case TW_FILE_TERMINAL:
		return file->blocks && call->writes;
	case TW_FILE_ENDLESS:
		return true;
	case TW_FILE_REGULAR:
		return call->shape == SHAPE_COUNT;
	default:
		return false;
	}
}

static void consider_file(const struct tw_call_site *site, struct tw_remainder *remainder)
{
	const struct tw_blocking_call *call = remainder->call;
	struct tw_descriptor file =
		tw_descriptor_inspect(site->pid, site->tid, (int)argument(site, call->fd));
	remainder->transfers = remainder->transfers && transfers_all(site, call, &file);
	remainder->timeout_ns = call->writes ? file.send_timeout_ns : file.receive_timeout_ns;
	if (call->number == SYS_splice && file.kind == TW_FILE_PIPE && !remainder->done)
		remainder->timeout_ns =
			tw_descriptor_inspect(site->pid, site->tid, (int)argument(site, 1))
				.receive_timeout_ns;
	if (call->number == SYS_connect && !file.is_local)
		remainder->timeout_result = -EINPROGRESS;
	remainder->timeout_renews = (call->writes && file.is_local) || call->shape == SHAPE_COUNT ||
				    call->shape == SHAPE_MESSAGES;
	remainder->sends =
		file.kind == TW_FILE_SOCKET && call->writes && call->shape != SHAPE_COUNT;
	remainder->peeks = !call->writes && call->shape != SHAPE_MESSAGES &&
			   (argument(site, call->message_flags) & MSG_PEEK);
}

// What the program's stack holds for the next part of a vector.
struct scratch {
	struct msghdr header;
	struct iovec element;
};

// Skips `done` bytes of a vector. The rest of an element that was begun is a part of its own.
static bool skip_in_vector(const struct tw_call_site *site, uint64_t done, uint64_t scratch_at,
			   struct scratch *scratch)
{
	static struct iovec elements[IOV_MAX];
	struct msghdr *header = &scratch->header;
	size_t count = header->msg_iovlen, i = 0;
	if (count > IOV_MAX ||
	    !load(site, (uintptr_t)header->msg_iov, elements, count * sizeof(*elements)))
		return false;
	for (; i < count && done >= elements[i].iov_len; i++)
		done -= elements[i].iov_len;
	if (i == count)
		return false;
	header->msg_iov += i;
	header->msg_iovlen -= i;
	if (done) {
		scratch->element = (struct iovec){ (char *)elements[i].iov_base + done,
						   elements[i].iov_len - done };
		header->msg_iov = (struct iovec *)(scratch_at + offsetof(struct scratch, element));
		header->msg_iovlen = 1;
	}
	return true;
}

static bool next_of_vector(const struct tw_call_site *site, const struct tw_remainder *remainder,
			   struct user_regs_struct *next)
{
	bool is_message = remainder->call->shape == SHAPE_MESSAGE;
	uint64_t scratch_at = (next->rsp - TW_RED_ZONE - sizeof(struct scratch)) & ~15ull;
	struct scratch scratch = { .header = { .msg_iov = (struct iovec *)next->rsi,
					       .msg_iovlen = next->rdx } };
	if ((is_message && !load(site, next->rsi, &scratch.header, sizeof(scratch.header))) ||
	    !skip_in_vector(site, remainder->done, scratch_at, &scratch))
		return false;
	if (remainder->peeks)
		return true;
	// The address and the control messages went with the first part.
	scratch.header = (struct msghdr){ .msg_iov = scratch.header.msg_iov,
					  .msg_iovlen = scratch.header.msg_iovlen };
	next->rsi = is_message ? scratch_at : (uintptr_t)scratch.header.msg_iov;
	if (!is_message)
		next->rdx = scratch.header.msg_iovlen;
	return pwrite(site->memory_fd, &scratch, sizeof(scratch), (off_t)scratch_at) ==
	       sizeof(scratch);
}

// Takes `done` from a count, of which the kernel heeds at most `most`. False if nothing is left.
static bool reduce(unsigned long long *count, uint64_t most, uint64_t done)
{
	uint64_t total = TW_MIN(*count, most);
	*count = total - done;
	return done < total;
}

bool tw_remainder_next(const struct tw_call_site *site, const struct tw_remainder *remainder,
		       struct user_regs_struct *next)
{
	const struct tw_blocking_call *call = remainder->call;
	uint64_t done = remainder->done;
	if (!done)
		return true;
	unsigned long long *data = argument_in(next, call->data);
	if (call->message_flags)
		*argument_in(next, call->message_flags) &= ~(uint64_t)MSG_FASTOPEN;
	switch (call->shape) {
	case SHAPE_BUFFER:
		if (remainder->peeks)
			return done < next->rdx;
		*data += done;
		return reduce(argument_in(next, call->data + 1), MAX_RW_COUNT, done);
	case SHAPE_COUNT:
		// Having moved something, splice does not wait for its pipe to fill again.
		if (call->number == SYS_splice)
			next->r9 |= SPLICE_F_NONBLOCK;
		return reduce(data, MAX_RW_COUNT, done);
	case SHAPE_MESSAGES:
		*data += done * sizeof(struct mmsghdr);
		next->rdx = (uint32_t)next->rdx;
		return reduce(&next->rdx, call->writes ? IOV_MAX : UINT32_MAX, done);
	case SHAPE_EVENTS:
		next->rdx -= done;
		next->r10 += done * sizeof(struct io_event);
		return reduce(data, UINT64_MAX, done);
	case SHAPE_RING:
		*data = 0;
		return done == (uint32_t)site->registers->rsi && (uint32_t)next->rdx &&
		       (next->r10 & IORING_ENTER_GETEVENTS);
	default:
		return done < MAX_RW_COUNT && next_of_vector(site, remainder, next);
	}
}

bool tw_remainder_find(const struct tw_call_site *site, struct tw_remainder *out)
{
	const struct user_regs_struct *registers = site->registers;
	const struct tw_blocking_call *call = calls;
	while (call < calls + TW_COUNT(calls) && call->number != registers->orig_rax)
		call++;
	// SYSCALL leaves its return address in RCX. Other ways into the kernel have other numbers.
	if (call == calls + TW_COUNT(calls) || registers->rcx != registers->rip)
		return false;
	int64_t result = (int64_t)registers->rax;
	bool interrupted = result == -EINTR ||
			   (result == -ERESTARTNOHAND && call->number == SYS_io_pgetevents);
	*out = (struct tw_remainder){ .call = call,
				      .transfers = call->shape != SHAPE_NONE,
				      .done = interrupted ? 0 : result,
				      .timeout_result = -call->timeout_error };
	struct user_regs_struct next = *registers;
	if (!interrupted &&
	    (result <= 0 || !out->transfers || !tw_remainder_next(site, out, &next)))
		return false;
	if (call->fd)
		consider_file(site, out);
	else
		out->timeout_ns = find_timeout(site, call);
	return interrupted || out->transfers;
}

bool tw_remainder_set_timeout(const struct tw_remainder *remainder, uint64_t ns,
			      struct user_regs_struct *registers)
{
	if (remainder->call->timeout != TIMEOUT_MS)
		return false;
	*argument_in(registers, remainder->call->timeout_argument) = (ns + TW_MS - 1) / TW_MS;
	return true;
}
