/* checks.h: tries each source, ptrace and perf events on processes of our own, for `doctor`. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

// The CPU and the kernel, on one line.
void tw_doctor_print_machine(FILE *stream);

// Prints a line for each check, and a remedy for each failure. False if no source works.
bool tw_doctor_check(FILE *stream);
