#include "tests/flow/program.h"

#include <string.h>

enum form {
	PLAIN,
	WIDE,
	VECTOR,
	CONDITIONAL,
	JUMP,
	CALL,
	CALL_NEXT,
	CALL_RAX,
	JUMP_RAX,
	RETURN,
	SYSCALL
};

// A displacement takes the last four bytes.
static const struct {
	const char *bytes;
	uint8_t len;
	uint8_t kind; // enum tw_branch_kind
	uint8_t flags;
} forms[] = {
	[PLAIN] = { "\x90", 1, 0, 0 },
	[WIDE] = { "\x48\xb8\xe8\xc3\x0f\x05\xeb\xfe\x74\x00", 10, 0, 0 },
	[VECTOR] = { "\x62\xf1\x7d\x48\x74\xc8", 6, 0, 0 },
	[CONDITIONAL] = { "\x0f\x85\0\0\0", 6, TW_BRANCH_TAKEN, 0 },
	[JUMP] = { "\xe9\0\0\0", 5, TW_BRANCH_JUMP, 0 },
	[CALL] = { "\xe8\0\0\0", 5, TW_BRANCH_CALL, 0 },
	[CALL_NEXT] = { "\xe8\0\0\0", 5, TW_BRANCH_CALL, 0 },
	[CALL_RAX] = { "\xff\xd0", 2, TW_BRANCH_CALL, TW_BRANCH_INDIRECT },
	[JUMP_RAX] = { "\xff\xe0", 2, TW_BRANCH_JUMP, TW_BRANCH_INDIRECT },
	[RETURN] = { "\xc3", 1, TW_BRANCH_RETURN, 0 },
	[SYSCALL] = { "\x0f\x05", 2, TW_BRANCH_SYSCALL, 0 },
};

enum { HALF = PROGRAM_INSTRUCTIONS / 2 };

static size_t below(uint64_t *seed, size_t limit)
{
	return tw_test_random(seed) % limit;
}

// Each program has its own mix, so that some run deep and some have long blocks.
static void choose_forms(struct program *program)
{
	static const unsigned most[] = { 200, 40, 10, 100, 20, 40, 3, 10, 8, 40, 2 };
	unsigned weights[TW_COUNT(forms)], total = 0;
	for (size_t form = 0; form < TW_COUNT(forms); form++)
		total += weights[form] = 1 + below(&program->seed, most[form]);
	size_t straight = below(&program->seed, HALF / 2);
	for (size_t i = 0; i < PROGRAM_INSTRUCTIONS; i++) {
		size_t form = 0;
		for (size_t pick = below(&program->seed, total); pick >= weights[form]; form++)
			pick -= weights[form];
		if (i >= straight && i < straight + 40)
			form = WIDE;
		// Each image ends in a jump. Direct jumps and calls lead forward, so every loop
		// produces packets.
		struct program_instruction *instruction = &program->instructions[i];
		instruction->form = i % HALF == HALF - 1 ? JUMP_RAX : form;
		instruction->len = forms[instruction->form].len;
		if (form == CONDITIONAL || i + 1 == PROGRAM_INSTRUCTIONS)
			instruction->target = below(&program->seed, PROGRAM_INSTRUCTIONS);
		else
			instruction->target =
				i + 1 +
				(form == CALL_NEXT
					 ? 0
					 : below(&program->seed, PROGRAM_INSTRUCTIONS - i - 1));
	}
}

void program_generate(struct program *program, uint64_t seed, struct rig *rig)
{
	// The second lies across a 4 GiB boundary from the first.
	static const uint64_t bases[] = { 0x7efffffe0000, 0x7f0000010000 };
	program->seed = seed;
	choose_forms(program);
	struct program_instruction *all = program->instructions;
	for (size_t i = 0; i < PROGRAM_INSTRUCTIONS; i++)
		all[i].address = i % HALF ? all[i - 1].address + all[i - 1].len : bases[i / HALF];
	for (size_t half = 0; half < 2; half++) {
		uint8_t code[HALF * 10], *out = code;
		for (const struct program_instruction *at = all + half * HALF;
		     at < all + (half + 1) * HALF; at++) {
			int32_t displacement =
				(int32_t)(all[at->target].address - at->address - at->len);
			memcpy(out, forms[at->form].bytes, at->len);
			out += at->len;
			if (at->form >= CONDITIONAL && at->form <= CALL_NEXT)
				memcpy(out - 4, &displacement, 4);
		}
		rig_map(rig, 0, bases[half], code, out - code);
	}
}

static double sometimes(uint64_t *seed, double value)
{
	return below(seed, 3) ? 0 : value;
}

struct tw_sim_options program_random_options(uint64_t seed)
{
	struct tw_sim_options options = tw_sim_defaults();
	struct tw_pt_setup *pt = &options.setup.pt;
	options.seed = seed;
	options.first_tsc += below(&seed, 1 << 30);
	pt->cyc = below(&seed, 4);
	pt->mtc = below(&seed, 6);
	pt->noretcomp = !below(&seed, 3);
	pt->mtc_period = 3 * below(&seed, 4);
	pt->cyc_threshold = below(&seed, 2) ? 0 : below(&seed, 10);
	pt->tsc_ratio_n += below(&seed, 2); // 125.5 ticks to one of the crystal
	options.psb_bytes = 64 << below(&seed, 10);
	options.cbr = 12 + below(&seed, 36);
	options.cpi = 0.25 * (double)(1 + below(&seed, 12));
	options.kernel_ns = (double)(50 << below(&seed, 6));
	options.noise = sometimes(&seed, 0.9);
	options.slowdown = sometimes(&seed, 0.005);
	options.defer_tips = !below(&seed, 3);
	options.long_tnt = !below(&seed, 3);
	options.any_ip_form = !below(&seed, 3);
	options.padding_rate = sometimes(&seed, 0.1);
	options.interrupt_rate = sometimes(&seed, 0.01);
	options.overflow_rate = sometimes(&seed, 0.002);
	options.frequency_rate = sometimes(&seed, 0.003);
	options.mtc_drop_rate = sometimes(&seed, 0.5);
	if (!below(&seed, 4))
		tw_sim_use_profile(&options, TW_SIM_E_CORE);
	return options;
}

static uint64_t here(const struct runner *runner)
{
	return runner->program->instructions[runner->at].address;
}

static size_t anywhere(struct runner *runner)
{
	return below(&runner->seed, PROGRAM_INSTRUCTIONS);
}

// An event between two instructions: a PSB, an interrupt, a signal or a TSX event.
static void play_event(struct runner *runner, struct tw_sim *sim, uint32_t instructions)
{
	struct tw_branch event = { .from = here(runner), .instructions = instructions };
	size_t pick = below(&runner->seed, 4);
	event.kind = pick == 0 ? TW_BRANCH_END : TW_BRANCH_INTERRUPT;
	if (pick == 1) {
		event.kind = runner->in_transaction ? TW_BRANCH_TX_COMMIT + below(&runner->seed, 2)
						    : TW_BRANCH_TX_BEGIN;
		runner->in_transaction = !runner->in_transaction;
	}
	tw_sim_play(sim, &event);
	if (event.kind == TW_BRANCH_TX_ABORT)
		tw_sim_play(sim,
			    &(struct tw_branch){ .kind = TW_BRANCH_INTERRUPT, .from = event.from });
	runner->running = sim->running;
	if (!runner->running && !below(&runner->seed, 4))
		runner->at = anywhere(runner);
}

static void play_branch(struct runner *runner, struct tw_sim *sim, uint32_t instructions)
{
	const struct program_instruction *instruction = &runner->program->instructions[runner->at];
	size_t form = instruction->form, next = runner->at + 1;
	struct tw_branch branch = { .from = instruction->address,
				    .instructions = instructions,
				    .kind = forms[form].kind,
				    .flags = forms[form].flags,
				    .len = instruction->len };
	runner->at = branch.flags || form == RETURN ? anywhere(runner) : instruction->target;
	if (form == CALL || form == CALL_RAX)
		assert_true(tw_vec_push(&runner->stack, next));
	if (form == RETURN && runner->stack.len && below(&runner->seed, 100))
		runner->at = runner->stack.items[--runner->stack.len];
	if (form == CONDITIONAL && below(&runner->seed, 2))
		branch.kind = TW_BRANCH_NOT_TAKEN;
	if (branch.kind == TW_BRANCH_NOT_TAKEN || form == SYSCALL)
		runner->at = next;
	branch.to = form == SYSCALL ? 0 : here(runner);
	runner->running = form != SYSCALL;
	if (!below(&runner->seed, 500))
		tw_sim_stall(sim, (double)below(&runner->seed, 3000));
	tw_sim_play(sim, &branch);
}

void runner_run(struct runner *runner, struct tw_sim *sim, size_t branches)
{
	runner->running = sim->running;
	for (uint32_t instructions = 0; branches;) {
		if (!runner->running) {
			if (!below(&runner->seed, 20))
				tw_sim_sleep(sim, (double)below(&runner->seed, 1000000));
			tw_sim_play(sim, &(struct tw_branch){ .kind = TW_BRANCH_RESUME,
							      .to = here(runner) });
			runner->running = true;
		} else if (!below(&runner->seed, 2000)) {
			play_event(runner, sim, instructions);
			instructions = 0;
		} else if (runner->program->instructions[runner->at].form < CONDITIONAL) {
			instructions++;
			runner->at++;
		} else {
			play_branch(runner, sim, instructions + 1);
			instructions = 0;
			branches--;
		}
	}
}

void runner_free(struct runner *runner)
{
	tw_vec_free(&runner->stack);
}

void scene_run_random(struct scene *scene, const struct tw_sim_options *options, size_t branches)
{
	scene_init(scene, options);
	struct program program;
	program_generate(&program, options->seed, &scene->rig);
	struct runner runner = { .program = &program, .seed = options->seed };
	runner_run(&runner, &scene->sim, branches);
	runner_free(&runner);
	tw_sim_finish(&scene->sim);
	assert_false(scene->sim.bytes.failed);
}
