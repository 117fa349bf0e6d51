#include "collector/doctor/workload.h"

#include "base/vec.h"
#include "collector/host/clock.h"

#include <link.h>
#include <math.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// Two minutes' worth, after which the child gives up.
#define ROUNDS 1024
// Sorting is timed in slices, of which the fastest counts: the others may have been preempted, or
// have run before the core reached its full frequency.
#define SORTING_NS 20000000
#define SLICE_NS 1000000
#define SORTED_ITEMS 32

struct tw_workload_log {
	uint64_t rounds_done;
	struct tw_workload_round rounds[ROUNDS];
};

static void one_round(uint64_t number, struct tw_workload_time *times);
static void tree(unsigned depth);
static int compare(const void *left, const void *right);
static uint64_t spin_2us(void);
static uint64_t spin_20us(void);
static uint64_t spin_200us(void);
static uint64_t timed_sleep(void);

// Called through these, the functions are neither inlined nor cloned, whatever the compiler.
static int (*volatile call_compare)(const void *, const void *) = compare;
static void (*volatile call_round)(uint64_t, struct tw_workload_time *) = one_round;
static void (*volatile call_tree)(unsigned) = tree;
static uint64_t (*volatile call_timed[TW_WORKLOAD_TIMED])(void) = { spin_2us, spin_20us, spin_200us,
								    timed_sleep };

static int compare(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	return (a > b) - (a < b);
}

static void sort(uint32_t *seed)
{
	uint32_t items[SORTED_ITEMS];
	for (size_t i = 0; i < SORTED_ITEMS; i++)
		items[i] = *seed = *seed * 1664525 + 1013904223;
	qsort(items, SORTED_ITEMS, sizeof(*items), call_compare);
}

static double time_sorting(void)
{
	uint32_t seed = 1;
	double fastest = INFINITY;
	uint64_t now = tw_clock_ns(CLOCK_MONOTONIC_RAW);
	for (uint64_t end = now + SORTING_NS; now < end;) {
		uint64_t start = now, sorts = 0;
		for (; now - start < SLICE_NS; sorts++) {
			sort(&seed);
			now = tw_clock_ns(CLOCK_MONOTONIC_RAW);
		}
		fastest = TW_MIN(fastest, (double)(now - start) / (double)sorts);
	}
	return fastest;
}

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

static inline __attribute__((always_inline)) uint64_t spin(uint64_t ns)
{
	uint64_t start = tw_clock_ns(CLOCK_MONOTONIC_RAW), took;
	do {
		delay();
		took = tw_clock_ns(CLOCK_MONOTONIC_RAW) - start;
	} while (took < ns);
	return took;
}

// Each length has its own function, so a call is known even if an overflow hides the others.
static uint64_t spin_2us(void)
{
	return spin(2000);
}

static uint64_t spin_20us(void)
{
	return spin(20000);
}

static uint64_t spin_200us(void)
{
	return spin(200000);
}

static uint64_t timed_sleep(void)
{
	uint64_t start = tw_clock_ns(CLOCK_MONOTONIC_RAW);
	struct timespec left = { .tv_nsec = TW_WORKLOAD_SLEEP_NS };
	while (nanosleep(&left, &left))
		continue;
	return tw_clock_ns(CLOCK_MONOTONIC_RAW) - start;
}

static void one_round(uint64_t number, struct tw_workload_time *times)
{
	(void)number;
	call_tree(TW_WORKLOAD_TREE_DEPTH);
	for (unsigned i = 0; i < TW_WORKLOAD_TIMED; i++) {
		// An overflow lasts an unknown time, which only the next TSC packet bounds. This
		// context switch writes one, so the long sleep cannot be taken for the overflow.
		if (i == TW_WORKLOAD_SLEEPER)
			select(0, NULL, NULL, NULL, &(struct timeval){ .tv_usec = 1 });
		uint64_t start = tw_clock_ns(CLOCK_MONOTONIC_RAW);
		uint64_t inside = call_timed[i]();
		times[i] = (struct tw_workload_time){ inside,
						      tw_clock_ns(CLOCK_MONOTONIC_RAW) - start };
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

static void work(struct tw_workload_log *log, pid_t parent, int cpu)
{
	cpu_set_t only = { 0 };
	CPU_SET(cpu, &only);
	sched_setaffinity(0, sizeof(only), &only);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_PTRACER, parent); // the guardian is our sibling, which Yama would refuse
	dl_iterate_phdr(disable_if_unused, NULL);
	for (uint64_t number = 0; number < ROUNDS && getppid() == parent; number++) {
		log->rounds[number].sort_ns = time_sorting();
		call_round(number, log->rounds[number].timed);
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

struct tw_workload_code tw_workload_code(void)
{
	uint64_t bias = 0;
	dl_iterate_phdr(get_bias, &bias);
	struct tw_workload_code code = { .compare = (uintptr_t)compare - bias,
					 .round = (uintptr_t)one_round - bias,
					 .tree = (uintptr_t)tree - bias };
	for (size_t i = 0; i < TW_WORKLOAD_TIMED; i++)
		code.timed[i] = (uintptr_t)call_timed[i] - bias;
	return code;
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

bool tw_workload_start(int cpu, struct tw_workload *out, struct tw_error *err)
{
	struct tw_workload_log *log =
		mmap(NULL, sizeof(*log), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (log == MAP_FAILED)
		return tw_fail_memory(err);
	pid_t parent = getpid(), pid = fork();
	if (!pid)
		work(log, parent, cpu);
	*out = (struct tw_workload){ pid, log };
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

const struct tw_workload_round *tw_workload_round(const struct tw_workload *workload,
						  uint64_t number)
{
	return number < ROUNDS && await_rounds(workload, number + 1)
		       ? &workload->log->rounds[number]
		       : NULL;
}
