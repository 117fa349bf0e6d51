/* kernel.h: the upstream version of the running kernel. */
#pragma once

struct tw_kernel_version {
	unsigned major, minor, patch;
};

// Debian and Ubuntu keep the patch level of uname's `release` at 0. They give the true one in
// `details`: Debian in uname's version, and Ubuntu in /proc/version_signature.
struct tw_kernel_version tw_kernel_version_parse(const char *release, const char *details);
struct tw_kernel_version tw_this_kernel(void);
