/* seccomp.h: whether a thread can safely be made to run our system calls. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Whether it has a seccomp filter that tickwise lacks, which might kill it for an injected call.
bool tw_has_foreign_seccomp(int32_t tid);
