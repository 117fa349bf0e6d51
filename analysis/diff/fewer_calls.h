/* fewer_calls.h: finds a slowdown that a faster total may hide.
 *
 * Whole runs are of equal work only if they had the same input, which no recording shows. */
#pragma once

#include "analysis/diff/comparison.h"

// A major function that has fewer calls and slower ones, if the total is faster; else null. The
// comparison must have been judged.
const struct tw_comparison_row *tw_fewer_slower_calls(const struct tw_comparison *comparison);
