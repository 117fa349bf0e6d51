#include "collector/host/machine.h"

#include "base/cleanup.h"
#include "base/vec.h"
#include "collector/ptrace/procfs.h"

#include <cpuid.h>
#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/resource.h>

struct tw_setting tw_read_setting(const char *path)
{
	struct tw_setting setting = { "" };
	tw_cleanup(tw_close_file) FILE *file = fopen(path, "re");
	if (!file || !fgets(setting.text, sizeof(setting.text), file))
		return (struct tw_setting){ "" };
	setting.text[strcspn(setting.text, "\n")] = '\0';
	return setting;
}

long tw_setting_number(const char *path, int base, long absent)
{
	struct tw_setting setting = tw_read_setting(path);
	return setting.text[0] ? strtol(setting.text, NULL, base) : absent;
}

static void read_brand(char *brand, size_t size)
{
	unsigned words[13] = { 0 };
	for (size_t i = 0; i < 12; i += 4)
		__get_cpuid(0x80000002 + i / 4, &words[i], &words[i + 1], &words[i + 2],
			    &words[i + 3]);
	const char *text = (const char *)words;
	text += strspn(text, " ");
	size_t len = strlen(text);
	while (len && text[len - 1] == ' ')
		len--;
	snprintf(brand, size, "%.*s", (int)len, text);
}

struct tw_processor tw_this_processor(void)
{
	struct tw_processor cpu = { 0 };
	unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
	__get_cpuid(0, &eax, &ebx, &ecx, &edx);
	memcpy(cpu.vendor, (unsigned[]){ ebx, edx, ecx }, 12);
	__get_cpuid(1, &eax, &ebx, &ecx, &edx);
	unsigned family = eax >> 8 & 15;
	cpu.family = family + (family == 15 ? eax >> 20 & 255 : 0);
	cpu.model = (eax >> 4 & 15) | (family >= 6 ? eax >> 12 & 0xf0 : 0);
	cpu.stepping = eax & 15;
	cpu.is_virtual = ecx >> 31;
	cpu.has_pt = __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx >> 25 & 1);
	read_brand(cpu.brand, sizeof(cpu.brand));
	return cpu;
}

bool tw_in_container(void)
{
	return !access("/.dockerenv", F_OK) || !access("/run/.containerenv", F_OK) ||
	       !access("/run/systemd/container", F_OK) || getenv("KUBERNETES_SERVICE_HOST");
}

long tw_paranoid_level(void)
{
	return tw_setting_number("/proc/sys/kernel/perf_event_paranoid", 10, 2);
}

bool tw_has_capability(unsigned capability)
{
	uint64_t effective;
	return tw_procfs_status(getpid(), "CapEff", 16, &effective) &&
	       (effective >> capability & 1);
}

uint64_t tw_lockable_bytes(void)
{
	struct rlimit limit;
	if (tw_has_capability(CAP_IPC_LOCK) || tw_paranoid_level() < 0 ||
	    getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_max == RLIM_INFINITY)
		return UINT64_MAX;
	uint64_t per_cpu = tw_setting_number("/proc/sys/kernel/perf_event_mlock_kb", 10, 516) << 10;
	return limit.rlim_max + per_cpu * sysconf(_SC_NPROCESSORS_ONLN);
}

void tw_raise_limit(int32_t pid, int resource)
{
	struct rlimit limit;
	if (getrlimit(resource, &limit) == 0)
		prlimit(pid, resource, &(struct rlimit){ limit.rlim_max, limit.rlim_max }, NULL);
}

int tw_keep_descriptors_free(int fd)
{
	// The kernel hands out the lowest free number, so all below this one are taken.
	struct rlimit limit;
	if (fd < 0 || getrlimit(RLIMIT_NOFILE, &limit) ||
	    (rlim_t)fd < limit.rlim_cur - TW_MIN(limit.rlim_cur / 4, 32))
		return fd;
	close(fd);
	errno = EMFILE;
	return -1;
}
