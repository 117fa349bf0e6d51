/* checks.h: tries each thing that recording needs, on processes of our own, and says how it went.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

// The CPU and the kernel, on one line.
void tw_doctor_print_machine(FILE *stream);

// Prints a line for each finding, and a remedy for each obstacle. False if no source works.
bool tw_doctor_check(FILE *stream);
