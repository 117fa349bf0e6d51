/* gate.h: decides whether a comparison shows a regression, or cannot tell. */
#pragma once

#include "analysis/diff/verdict.h"

// From TW_GATE_MISMATCH on, the gate cannot judge.
enum tw_gate {
	TW_GATE_PASSED,
	TW_GATE_FAILED,
	TW_GATE_MISMATCH,     // the two were measured in different ways
	TW_GATE_UNEQUAL_WORK, // their totals are not of equal work
	TW_GATE_PARTIAL,      // a total is only a lower bound
	TW_GATE_TOO_FEW,      // there are too few calls for an interval
	TW_GATE_MAYBE_NOISE,  // the change is past the limit, but its interval includes zero
	TW_GATE_TOO_WIDE,     // it is within the limit, but its interval reaches far past that
	TW_GATE_OUTLIERS,     // it is within the limit only because outliers were left out
};

// Whether the total grew by more than a fraction.
enum tw_gate tw_gate_judge(const struct tw_comparison *comparison, double max_regression);
