// Patches go into a running process all together or not at all, and come out again by range.
#include "collector/ptrace/detour.h"
#include "collector/ptrace/guardian/guardian.h"
#include "collector/ptrace/tracee.h"
#include "tests/support/unit.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FUNCTIONS = 3, SPACING = 16 };

// Each function is "mov $N, %eax; ret". The child keeps storing their results.
struct patched_child {
	uint8_t *code;
	volatile struct child_results {
		uint64_t rounds;
		int values[FUNCTIONS];
	} * results;
	struct tw_tracee tracee;
	struct tw_process process;
};

static int start_child(void **state)
{
	static struct patched_child child;
	child = (struct patched_child){
		.code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			     0),
		.results =
			mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
	};
	for (size_t i = 0; i < FUNCTIONS; i++)
		memcpy(child.code + i * SPACING, (uint8_t[]){ 0xb8, i + 1, 0, 0, 0, 0xc3 }, 6);
	mprotect(child.code, 4096, PROT_READ | PROT_EXEC);
	assert_ok(tw_guardian_start(&child.tracee.guardian, &err));
	child.process.pid = fork();
	if (!child.process.pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prctl(PR_SET_PTRACER, child.tracee.guardian->pid);
		for (;; child.results->rounds++)
			for (size_t i = 0; i < FUNCTIONS; i++)
				child.results->values[i] =
					((int (*)(void))(child.code + i * SPACING))();
	}
	while (!child.results->rounds)
		usleep(1000);
	uint64_t own_pid = getpid();
	assert_non_null(tw_guardian_call(child.tracee.guardian, TW_REQUEST_ATTACH,
					 child.process.pid, &own_pid, sizeof(own_pid)));
	*state = &child;
	return 0;
}

static int end_child(void **state)
{
	struct patched_child *child = *state;
	tw_guardian_shutdown(&child->tracee.guardian);
	kill(child->process.pid, SIGKILL);
	return waitpid(child->process.pid, NULL, 0) < 0;
}

static void assert_results(const struct patched_child *child, int first, int second, int third)
{
	for (uint64_t seen = child->results->rounds; child->results->rounds < seen + 2;)
		usleep(1000);
	assert_int_equal(child->results->values[0], first);
	assert_int_equal(child->results->values[1], second);
	assert_int_equal(child->results->values[2], third);
}

// Multiplies each result by ten. Returns whether that was written.
static bool patch_all(struct patched_child *child, uint8_t last_original)
{
	struct tw_patch patches[FUNCTIONS];
	for (size_t i = 0; i < FUNCTIONS; i++)
		patches[i] = (struct tw_patch){ .address = (uintptr_t)child->code + i * SPACING + 1,
						.len = 1,
						.bytes = { 10 * (i + 1) },
						.original = { i + 1 } };
	patches[FUNCTIONS - 1].original[0] = last_original;
	struct tw_code_change change = { .patches = { patches, FUNCTIONS, 0 } };
	uint64_t tsc;
	assert_ok(tw_tracee_change_code(&child->tracee, &child->process, &change, &tsc, &err));
	return tsc;
}

TEST(a_range_is_reverted_alone_and_the_rest_at_the_detach)
{
	struct patched_child *child = *state;
	assert_true(patch_all(child, 3));
	assert_results(child, 10, 20, 30);
	uint64_t second = (uintptr_t)child->code + SPACING;
	struct tw_patch_range range = { second, second + SPACING };
	assert_ok(tw_tracee_revert_code(&child->tracee, &child->process, &range, 1, &err));
	assert_results(child, 10, 2, 30);
	assert_int_equal(tw_guardian_shutdown(&child->tracee.guardian), 0);
	assert_results(child, 1, 2, 3);
}

TEST(nothing_is_written_if_any_code_has_changed)
{
	assert_false(patch_all(*state, 4));
	assert_results(*state, 1, 2, 3);
}

static uint64_t move_frames(void *context, uint64_t address, uint64_t frame)
{
	(void)context;
	return frame ? address + 1 : 0;
}

// A stack may hold saved flags, and beside them a number that equals the code segment's selector.
static void only_signal_frames_are_rewritten(void **state)
{
	(void)state;
	enum { BYTES = 4096 };
	// RSP, RIP, the flags and the segments of a look-alike, and then of a frame.
	const uint64_t words[] = { 0, 0x1000, 0x246, 0x33, 0, 0x2000, 0x246, 0x002b000000000033 };
	uint64_t *stack =
		mmap(NULL, 2 * BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_return_code(mprotect((char *)stack + BYTES, BYTES, PROT_NONE), 0);
	memcpy(stack, words, sizeof(words));
	int fd = open("/proc/self/mem", O_RDWR);
	struct user_regs_struct registers = { .rsp = (uintptr_t)stack };
	assert_false(tw_detour_thread(getpid(), fd, &registers, move_frames, NULL));
	assert_int_equal(stack[1], 0x1000);
	assert_int_equal(stack[5], 0x2001);
	close(fd);
	munmap(stack, 2 * BYTES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_signal_frames_are_rewritten),
		cmocka_unit_test_setup_teardown(
			a_range_is_reverted_alone_and_the_rest_at_the_detach, start_child,
			end_child),
		cmocka_unit_test_setup_teardown(nothing_is_written_if_any_code_has_changed,
						start_child, end_child),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
