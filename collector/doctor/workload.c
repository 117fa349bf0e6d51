#include "collector/doctor/workload.h"

#include "base/vec.h"
#include "collector/host/clock.h"

#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// Two minutes' worth, after which the child gives up.
#define ROUNDS 1024
// Between rounds, so that a small ring wraps.
#define FILLER_NS 5000000

struct tw_workload_log {
	uint64_t rounds_done;
	struct tw_workload_time times[ROUNDS][TW_WORKLOAD_TIMED];
};

static const uint64_t spin_ns[TW_WORKLOAD_SPINS] = { 2000, 20000, 200000 };

static void tree(unsigned depth);
static void spin(uint64_t ns, uint64_t *took);
static void timed_sleep(uint64_t ns, uint64_t *took);
static void one_round(uint64_t number, struct tw_workload_time *times);

// Called through these, the functions are neither inlined nor cloned, whatever the compiler.
static void (*volatile call_tree)(unsigned) = tree;
static void (*volatile call_spin)(uint64_t, uint64_t *) = spin;
static void (*volatile call_sleep)(uint64_t, uint64_t *) = timed_sleep;
static void (*volatile call_round)(uint64_t, struct tw_workload_time *) = one_round;

// About 200 cycles without a branch. Code that only calls and returns writes over a gigabyte of
// trace a second, which can overflow the CPU's trace unit.
static inline __attribute__((always_inline)) void delay(void)
{
	uint64_t value = 3;
	__asm__ volatile(".rept 64; imul %0, %0; .endr" : "+r"(value) : : "memory");
}

static void tree(unsigned depth)
{
	if (depth > 1) {
		call_tree(depth - 1);
		call_tree(depth - 1);
	}
	delay(); // also keeps the call above from becoming a jump
}

static void spin(uint64_t ns, uint64_t *took)
{
	uint64_t start = tw_clock_ns(CLOCK_MONOTONIC_RAW);
	do {
		delay();
		*took = tw_clock_ns(CLOCK_MONOTONIC_RAW) - start;
	} while (*took < ns);
}

static void timed_sleep(uint64_t ns, uint64_t *took)
{
	uint64_t start = tw_clock_ns(CLOCK_MONOTONIC_RAW);
	struct timespec left = { .tv_nsec = (long)ns };
	while (nanosleep(&left, &left))
		continue;
	*took = tw_clock_ns(CLOCK_MONOTONIC_RAW) - start;
}

static void one_round(uint64_t number, struct tw_workload_time *times)
{
	(void)number;
	call_tree(TW_WORKLOAD_TREE_DEPTH);
	for (unsigned i = 0; i < TW_WORKLOAD_TIMED; i++) {
		uint64_t start = tw_clock_ns(CLOCK_MONOTONIC_RAW);
		if (i < TW_WORKLOAD_SPINS)
			call_spin(spin_ns[i], &times[i].inside_ns);
		else
			call_sleep(TW_WORKLOAD_SLEEP_NS, &times[i].inside_ns);
		times[i].outside_ns = tw_clock_ns(CLOCK_MONOTONIC_RAW) - start;
	}
}

// A recording stores every executable mapping, and our other libraries take tens of megabytes. So
// this takes away their execute permission.
static int disable_if_unused(struct dl_phdr_info *info, size_t size, void *unused)
{
	(void)size, (void)unused;
	static const char *const used[] = { "/libc.", "/ld-", "vdso", "san." };
	bool needed = !info->dlpi_name[0];
	for (size_t i = 0; i < TW_COUNT(used); i++)
		needed |= strstr(info->dlpi_name, used[i]) != NULL;
	for (size_t i = 0; i < info->dlpi_phnum && !needed; i++) {
		const Elf64_Phdr *segment = &info->dlpi_phdr[i];
		uint64_t start = info->dlpi_addr + segment->p_vaddr,
			 page_offset = start % getpagesize();
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
			syscall(SYS_mprotect, start - page_offset, segment->p_memsz + page_offset,
				PROT_READ);
	}
	return 0;
}

static void work(struct tw_workload_log *log, pid_t parent)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_PTRACER, parent); // the guardian is our sibling, which Yama would refuse
	dl_iterate_phdr(disable_if_unused, NULL);
	for (uint64_t number = 0; number < ROUNDS && getppid() == parent; number++) {
		uint64_t took;
		call_spin(FILLER_NS, &took);
		call_round(number, log->times[number]);
		__atomic_store_n(&log->rounds_done, number + 1, __ATOMIC_RELEASE);
	}
	_exit(0);
}

// The first object listed is the program.
static int get_bias(struct dl_phdr_info *info, size_t size, void *bias)
{
	(void)size;
	*(uint64_t *)bias = info->dlpi_addr;
	return 1;
}

static bool await_rounds(const struct tw_workload *workload, uint64_t count)
{
	siginfo_t ended = { 0 };
	while (__atomic_load_n(&workload->log->rounds_done, __ATOMIC_ACQUIRE) < count) {
		if (waitid(P_PID, workload->pid, &ended, WEXITED | WNOHANG | WNOWAIT) ||
		    ended.si_pid)
			return false;
		usleep(1000);
	}
	return true;
}

bool tw_workload_start(struct tw_workload *out, struct tw_error *err)
{
	uint64_t bias = 0;
	dl_iterate_phdr(get_bias, &bias);
	struct tw_workload_log *log =
		mmap(NULL, sizeof(*log), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (log == MAP_FAILED)
		return tw_fail_memory(err);
	pid_t parent = getpid(), pid = fork();
	if (!pid)
		work(log, parent);
	*out = (struct tw_workload){
		.pid = pid,
		.code = { (uintptr_t)one_round - bias, (uintptr_t)tree - bias,
			  (uintptr_t)spin - bias, (uintptr_t)timed_sleep - bias },
		.log = log,
	};
	return (pid > 0 && await_rounds(out, 1)) || tw_fail_errno(err, "cannot start the workload");
}

void tw_workload_stop(struct tw_workload *workload)
{
	if (workload->pid > 0) {
		kill(workload->pid, SIGKILL);
		waitpid(workload->pid, NULL, 0);
	}
	if (workload->log)
		munmap(workload->log, sizeof(*workload->log));
	*workload = (struct tw_workload){ 0 };
}

const struct tw_workload_time *tw_workload_times(const struct tw_workload *workload, uint64_t round)
{
	return round < ROUNDS && await_rounds(workload, round + 1) ? workload->log->times[round]
								   : NULL;
}
