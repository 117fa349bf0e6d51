#include "collector/host/kernel.h"

#include "base/vec.h"
#include "collector/host/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

struct tw_kernel_version tw_kernel_version_parse(const char *release, const char *details)
{
	struct tw_kernel_version version = { 0 };
	char *end, series[32];
	version.major = strtoul(release, &end, 10);
	if (*end == '.')
		version.minor = strtoul(end + 1, &end, 10);
	if (*end == '.')
		version.patch = strtoul(end + 1, NULL, 10);
	int len = snprintf(series, sizeof(series), " %u.%u.", version.major, version.minor);
	for (const char *at = details; (at = strstr(at, series)); at += len)
		version.patch = TW_MAX(version.patch, (unsigned)strtoul(at + len, NULL, 10));
	return version;
}

struct tw_kernel_version tw_this_kernel(void)
{
	struct utsname system = { 0 };
	uname(&system);
	struct tw_setting signature = tw_read_setting("/proc/version_signature");
	return tw_kernel_version_parse(system.release,
				       signature.text[0] ? signature.text : system.version);
}
