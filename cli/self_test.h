/* self_test.h: records a workload whose calls and durations are known, and checks its timeline. */
#pragma once

#include "base/error.h"

// Prints a line for each check. False if one fails, or if the test cannot be run.
bool tw_self_test(struct tw_error *err);
// Prints the CPU and the kernel, on one line.
void tw_print_machine(void);
