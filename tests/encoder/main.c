/* main.c: the test encoder as a program. `encode --help` lists its options. */
#include "base/cleanup.h"
#include "tests/encoder/listing.h"
#include "tests/encoder/replay.h"

#include <argp.h>
#include <math.h>
#include <string.h>

// clang-format off
enum {
	SEED = 256, LISTING, TRUTH, REPEAT, SIZE, RING, COPIES, APART, UPTIME, TIME_REGIONS,
	STALL, OFF_CPU, IN_KERNEL, FAULT, OVERFLOW_AT,
	CORE, GHZ, CPI, NOISE, KERNEL, SLOWDOWN, INTERRUPTS, OVERFLOWS, FREQUENCY_CHANGES, DROP_MTCS,
	NO_CYC, NO_MTC, NORETCOMP, MTC_PERIOD, CYC_THRESHOLD, PSB, DEFER_TIPS, LONG_TNT, ANY_IP_FORM,
};

static const struct argp_option options[] = {
	{ "seed", SEED, "N", 0, "Of everything random", 1 },
	{ "listing", LISTING, 0, 0, "RECORDING is text, as listing.h describes, and OUTPUT is bare packets", 1 },
	{ "truth", TRUTH, "FILE", 0, "Write each branch's true perf time, in ns, as CSV", 1 },
	{ "repeat", REPEAT, "N", 0, "Play each thread N times; an interrupt leads back to its start", 1 },
	{ "size", SIZE, "SIZE", 0, "Repeat each thread until its trace is this large", 1 },
	{ "ring", RING, "SIZE", 0, "Keep only the end of each thread's trace", 1 },
	{ "copies", COPIES, "N", 0, "Play each thread as N threads", 1 },
	{ "apart", APART, "DUR", 0, "Time between snapshots (1ms)", 1 },
	{ "time-regions", TIME_REGIONS, 0, 0, "Record how long each region took in its snapshot", 1 },
	{ "uptime", UPTIME, "DAYS", 0, "When the recording starts", 1 },
	{ 0, 0, 0, 0, "WHERE is FUNC (its first instruction), before:FUNC (just before its call) or "
		      "0xADDRESS (as in the image). With N, only the Nth time there:", 2 },
	{ "stall", STALL, "WHERE,DUR[,N]", 0, "An instruction takes longer", 2 },
	{ "off-cpu", OFF_CPU, "WHERE,DUR[,N]", 0, "The thread is switched out", 2 },
	{ "in-kernel", IN_KERNEL, "WHERE,DUR[,N]", 0, "The thread runs kernel code", 2 },
	{ "fault", FAULT, "WHERE,DUR[,N]", 0, "The thread takes a page fault, which is sampled", 2 },
	{ "overflow", OVERFLOW_AT, "WHERE,BRANCHES[,N]", 0, "Packets are lost", 2 },
	{ 0, 0, 0, 0, "The core. A RATE is a chance at each branch:", 3 },
	{ "core", CORE, "p|e", 0, "It overflows and defers TIPs like a P-core or an E-core", 3 },
	{ "ghz", GHZ, "X", 0, "Its frequency (3)", 3 },
	{ "cpi", CPI, "X", 0, "Cycles an instruction (1)", 3 },
	{ "noise", NOISE, "X", 0, "Each run of instructions costs up to this fraction more or less", 3 },
	{ "kernel", KERNEL, "DUR", 0, "Of each system call and interrupt (1us)", 3 },
	{ "slowdown", SLOWDOWN, "X", 0, "It runs this fraction slower than it says", 3 },
	{ "interrupts", INTERRUPTS, "RATE", 0, "", 3 },
	{ "overflows", OVERFLOWS, "RATE", 0, "", 3 },
	{ "frequency-changes", FREQUENCY_CHANGES, "RATE", 0, "", 3 },
	{ 0, 0, 0, 0, "The packets:", 4 },
	{ "drop-mtcs", DROP_MTCS, "X", 0, "The fraction that is dropped", 4 },
	{ "no-cyc", NO_CYC, 0, 0, "", 4 },
	{ "no-mtc", NO_MTC, 0, 0, "", 4 },
	{ "noretcomp", NORETCOMP, 0, 0, "", 4 },
	{ "mtc-period", MTC_PERIOD, "N", 0, "(3)", 4 },
	{ "cyc-threshold", CYC_THRESHOLD, "N", 0, "(0)", 4 },
	{ "psb", PSB, "SIZE", 0, "Bytes between PSBs (16K)", 4 },
	{ "defer-tips", DEFER_TIPS, 0, 0, "", 4 },
	{ "long-tnt", LONG_TNT, 0, 0, "", 4 },
	{ "any-ip-form", ANY_IP_FORM, 0, 0, "Compress IPs at random", 4 },
	{ 0 },
};
// clang-format on

struct arguments {
	const char *paths[2];
	bool is_listing;
	enum tw_sim_core core;
	struct tw_replay_options replay;
};

static void check(bool ok, const struct tw_error *err)
{
	if (!ok) {
		tw_error_print(stderr, err);
		exit(1);
	}
}

static uint64_t size_of(const char *text)
{
	struct tw_error err;
	uint64_t size = 0;
	check(tw_parse_size(text, &size, &err), &err);
	return size;
}

static double ns_of(const char *text)
{
	struct tw_error err;
	struct tw_duration duration = { 0 };
	check(tw_parse_duration(text, &duration, &err), &err);
	return (double)duration.value / TW_TIME_SCALE;
}

static void add_injection(struct tw_replay_options *replay, enum tw_injection_kind kind, char *text)
{
	struct tw_error err;
	struct tw_injection injection;
	check(tw_injection_parse(text, kind, &injection, &err) &&
		      (tw_vec_push(&replay->injections, injection) || tw_fail_memory(&err)),
	      &err);
}

static error_t parse(int key, char *text, struct argp_state *state)
{
	struct arguments *arguments = state->input;
	struct tw_replay_options *replay = &arguments->replay;
	struct tw_sim_options *sim = &replay->sim;
	struct tw_pt_setup *pt = &sim->setup.pt;
	double number = text ? strtod(text, NULL) : 0;
	// clang-format off
	switch (key) {
	case SEED: sim->seed = (uint64_t)number; break;
	case LISTING: arguments->is_listing = true; break;
	case REPEAT: replay->repeat = (uint64_t)number; break;
	case SIZE: replay->size = size_of(text); break;
	case RING: replay->ring = size_of(text); break;
	case COPIES: replay->copies = (uint64_t)number; break;
	case APART: replay->apart_ns = ns_of(text); break;
	case TIME_REGIONS: replay->time_regions = true; break;
	case UPTIME: sim->first_tsc *= 1 + (uint64_t)(number * 86400); break;
	case STALL: add_injection(replay, TW_INJECT_STALL, text); break;
	case OFF_CPU: add_injection(replay, TW_INJECT_SLEEP, text); break;
	case IN_KERNEL: add_injection(replay, TW_INJECT_KERNEL, text); break;
	case FAULT: add_injection(replay, TW_INJECT_FAULT, text); break;
	case OVERFLOW_AT: add_injection(replay, TW_INJECT_OVERFLOW, text); break;
	case GHZ: sim->cbr = lround(number * 10); break;
	case CPI: sim->cpi = number; break;
	case NOISE: sim->noise = number; break;
	case KERNEL: sim->kernel_ns = ns_of(text); break;
	case SLOWDOWN: sim->slowdown = number; break;
	case INTERRUPTS: sim->interrupt_rate = number; break;
	case OVERFLOWS: sim->overflow_rate = number; break;
	case FREQUENCY_CHANGES: sim->frequency_rate = number; break;
	case DROP_MTCS: sim->mtc_drop_rate = number; break;
	case NO_CYC: pt->cyc = false; break;
	case NO_MTC: pt->mtc = false; break;
	case NORETCOMP: pt->noretcomp = true; break;
	case MTC_PERIOD: pt->mtc_period = (uint8_t)number; break;
	case CYC_THRESHOLD: pt->cyc_threshold = (uint8_t)number; break;
	case PSB: sim->psb_bytes = size_of(text); break;
	case DEFER_TIPS: sim->defer_tips = true; break;
	case LONG_TNT: sim->long_tnt = true; break;
	case ANY_IP_FORM: sim->any_ip_form = true; break;
	// clang-format on
	case CORE:
		if (!text || (strcmp(text, "p") != 0 && strcmp(text, "e") != 0))
			argp_error(state, "--core is p or e");
		else
			arguments->core = *text == 'p' ? TW_SIM_P_CORE : TW_SIM_E_CORE;
		break;
	case TRUTH:
		if (!(replay->truth = fopen(text, "we")))
			argp_failure(state, 1, errno, "%s", text);
		break;
	case ARGP_KEY_ARG:
		if (state->arg_num >= TW_COUNT(arguments->paths))
			return ARGP_ERR_UNKNOWN;
		arguments->paths[state->arg_num] = text;
		break;
	case ARGP_KEY_END:
		if (!arguments->paths[1])
			argp_usage(state);
		tw_sim_use_profile(sim, arguments->core);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

int main(int argc, char **argv)
{
	static const struct argp argp = {
		.options = options,
		.parser = parse,
		.args_doc = "RECORDING OUTPUT",
		.doc = "Plays a recording's branches again as Intel PT, against a simulated clock.",
	};
	static const struct tw_search search = { 0 };
	static struct arguments arguments = { .replay = {
						      .repeat = 1, .copies = 1, .apart_ns = 1e6 } };
	arguments.replay.sim = tw_sim_defaults();
	argp_parse(&argp, argc, argv, 0, NULL, &arguments);

	struct tw_error err;
	if (arguments.is_listing) {
		check(tw_play_listing(arguments.paths[0], &arguments.replay.sim, arguments.paths[1],
				      &err),
		      &err);
		return 0;
	}
	tw_cleanup(tw_recording_close) struct tw_recording *source = NULL;
	tw_cleanup(tw_script_free) tw_script script = { 0 };
	check(tw_recording_open(arguments.paths[0], &search, &source, &err) &&
		      tw_script_load(source, &script, &err) &&
		      tw_replay(source, &script, &arguments.replay, arguments.paths[1], &err),
	      &err);
	return arguments.replay.truth && fclose(arguments.replay.truth);
}
