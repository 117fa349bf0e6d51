#include "analysis/diff/gate.h"

// A pass is in doubt if the true change may lie this far past the limit. With no allowance, an
// unchanged program could never pass a limit that is narrower than the noise.
#define ALLOWANCE 0.10

enum tw_gate tw_gate_judge(const struct tw_comparison *comparison, double max_regression)
{
	const struct tw_comparison_row *total = &comparison->total;
	const struct tw_function_stats *old = &total->sides[TW_OLD], *new = &total->sides[TW_NEW];
	if (comparison->comparability.mismatch)
		return TW_GATE_MISMATCH;
	// The slack keeps rounding from failing a change of exactly the limit.
	bool over = total->change.value > max_regression + 1e-12;
	if (over && total->verdict == TW_VERDICT_SLOWER)
		return TW_GATE_FAILED;
	if (comparison->unequal_work)
		return TW_GATE_UNEQUAL_WORK;
	if (new->bound || (old->bound && total->verdict == TW_VERDICT_UNSURE))
		return TW_GATE_PARTIAL;
	if (over)
		return TW_GATE_MAYBE_NOISE;
	if (total->verdict == TW_VERDICT_UNSURE)
		return TW_GATE_TOO_FEW;
	if (total->change.high > max_regression + ALLOWANCE)
		return TW_GATE_TOO_WIDE;
	bool trimmed = new->with_outliers > new->time;
	return trimmed && new->with_outliers / old->with_outliers - 1 > max_regression + ALLOWANCE
		       ? TW_GATE_OUTLIERS
		       : TW_GATE_PASSED;
}
