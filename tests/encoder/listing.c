#include "tests/encoder/listing.h"

#include "base/cleanup.h"
#include "tests/encoder/cpu.h"

#include <inttypes.h>
#include <string.h>

static bool read_line(FILE *listing, uint64_t *cycle, struct tw_branch *branch)
{
	static const struct {
		const char *name;
		uint8_t kind, flags;
	} kinds[] = {
		{ "call", TW_BRANCH_CALL, 0 },
		{ "jump", TW_BRANCH_JUMP, 0 },
		{ "indirect-call", TW_BRANCH_CALL, TW_BRANCH_INDIRECT },
		{ "indirect-jump", TW_BRANCH_JUMP, TW_BRANCH_INDIRECT },
		{ "return", TW_BRANCH_RETURN, 0 },
		{ "taken", TW_BRANCH_TAKEN, 0 },
		{ "not-taken", TW_BRANCH_NOT_TAKEN, 0 },
		{ "far", TW_BRANCH_SYSCALL, 0 },
		{ "interrupt", TW_BRANCH_INTERRUPT, 0 },
		{ "on", TW_BRANCH_RESUME, 0 },
		{ "off", TW_BRANCH_INTERRUPT, 0 },
	};
	char name[16];
	*branch = (struct tw_branch){ 0 };
	// NOLINTNEXTLINE(cert-err34-c): the tests write these numbers
	if (fscanf(listing, "%" SCNu64 " %15s %" SCNx64 " %" SCNx64 " %" SCNu8, cycle, name,
		   &branch->from, &branch->to, &branch->len) != 5)
		return false;
	for (size_t i = 0; i < TW_COUNT(kinds); i++) {
		branch->kind = kinds[i].kind;
		branch->flags = kinds[i].flags;
		if (!strcmp(name, kinds[i].name))
			return true;
	}
	return false;
}

static void play(FILE *listing, const struct tw_sim_options *options, struct tw_sim *sim)
{
	struct tw_branch branch;
	for (uint64_t cycle, last = 0; read_line(listing, &cycle, &branch); last = cycle) {
		double ns = (double)cycle * 10 / options->cbr;
		if (!sim->bytes.len) {
			tw_sim_start(sim, options, ns);
		} else if (branch.kind == TW_BRANCH_RESUME) {
			tw_sim_sleep(sim, ns - tw_sim_ns(sim));
			sim->returns.len = 0; // other threads have used the CPU's stack of returns
		} else {
			branch.instructions = cycle - last;
		}
		tw_sim_play(sim, &branch);
	}
	if (sim->bytes.len)
		tw_sim_finish(sim);
}

bool tw_play_listing(const char *path, const struct tw_sim_options *options, const char *output,
		     struct tw_error *err)
{
	tw_cleanup(tw_close_file) FILE *listing = fopen(path, "re");
	tw_cleanup(tw_close_file) FILE *packets = fopen(output, "we");
	if (!listing || !packets)
		return tw_fail_errno(err, "%s", listing ? output : path);
	tw_cleanup(tw_sim_free) struct tw_sim sim = { 0 };
	struct tw_sim_options traced = *options;
	traced.kernel_ns = 0; // the listing has the kernel's own branches
	play(listing, &traced, &sim);
	if (!feof(listing) || !sim.bytes.len)
		return tw_fail(err, TW_BAD_INPUT, "", "%s is no listing of branches", path);
	return (!sim.bytes.failed && fwrite(sim.bytes.data, sim.bytes.len, 1, packets) &&
		!fflush(packets)) ||
	       tw_fail_errno(err, "%s", output);
}
