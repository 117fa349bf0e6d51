#include "collector/perf/kernel_access.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/limits.h"
#include "collector/host/diagnose.h"
#include "collector/host/machine.h"
#include "collector/perf/event.h"

#include <errno.h>
#include <linux/capability.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>

#define AS_ROOT "run tickwise with sudo"

// What stands in the way, as clauses, and the remedies for it.
struct obstacles {
	struct tw_buffer causes, remedies;
};

static void add_clause(struct tw_buffer *list, const char *clause)
{
	if (!list->len || !strstr((const char *)list->data, clause))
		tw_buffer_format(list, "%s%s", list->len ? "; " : "", clause);
}

static void add_obstacle(struct obstacles *found, const char *cause, const char *remedy)
{
	add_clause(&found->causes, cause);
	add_clause(&found->remedies, remedy);
}

// Only an event for a whole CPU sees the patches that other processes make the kernel apply.
static void check_events(struct obstacles *found)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY };
	tw_cleanup(tw_close_fd) int fd = tw_event_open_on_cpu(attr, sched_getcpu());
	if (fd >= 0)
		return;
	int error = errno;
	long level = tw_paranoid_level();
	bool exempt =
		tw_has_capability(CAP_SYS_ADMIN) || (level <= 2 && tw_has_capability(CAP_PERFMON));
	struct tw_error why;
	if (error == EACCES && level > 0 && !exempt)
		tw_error_set(&why, TW_UNAVAILABLE, AS_ROOT,
			     "kernel.perf_event_paranoid is %ld, and must be at most 0 without %s",
			     level, level > 2 ? "CAP_SYS_ADMIN" : "CAP_PERFMON");
	else
		tw_diagnose_perf(error, &why);
	add_obstacle(found, why.cause, why.remedy);
}

// Where addresses are hidden they are all zero. So are some that lead the list in any case.
static bool shows_addresses(FILE *kallsyms)
{
	char line[TW_MAX_KERNEL_NAME];
	while (fgets(line, sizeof(line), kallsyms))
		if (strstr(line, " T ") || strstr(line, " t "))
			return strtoull(line, NULL, 16);
	return false;
}

static void check_kallsyms(struct obstacles *found)
{
	tw_cleanup(tw_close_file) FILE *kallsyms = fopen("/proc/kallsyms", "re");
	if (kallsyms && shows_addresses(kallsyms))
		return;
	long level = tw_setting_number("/proc/sys/kernel/kptr_restrict", 10, 0);
	if (!kallsyms)
		add_obstacle(found, "/proc/kallsyms cannot be read",
			     "use a kernel built with CONFIG_KALLSYMS");
	else if (level > 1)
		add_obstacle(
			found,
			"kernel.kptr_restrict is 2, which hides the addresses in /proc/kallsyms even from root",
			"run `sudo sysctl kernel.kptr_restrict=1`");
	else
		add_obstacle(
			found,
			level ? "kernel.kptr_restrict is 1, so /proc/kallsyms hides its addresses without CAP_SYSLOG"
			      : "/proc/kallsyms hides its addresses without CAP_SYSLOG",
			AS_ROOT);
}

static void check_kcore(struct obstacles *found)
{
	tw_cleanup(tw_close_file) FILE *kcore = fopen("/proc/kcore", "re");
	int error = errno;
	struct stat status;
	bool opened = kcore && !fstat(fileno(kcore), &status);
	if (opened && S_ISREG(status.st_mode))
		return;
	if (opened) {
		add_obstacle(found, "this container hides /proc/kcore",
			     "record on the host, or start the container with --privileged");
		return;
	}
	if (error == ENOENT) {
		add_obstacle(found, "this kernel has no /proc/kcore",
			     "use a kernel built with CONFIG_PROC_KCORE");
		return;
	}
	bool has_rawio = tw_has_capability(CAP_SYS_RAWIO);
	bool locked =
		strstr(tw_read_setting("/sys/kernel/security/lockdown").text, "[confidentiality]");
	if (!has_rawio)
		add_obstacle(found, "/proc/kcore needs CAP_SYS_RAWIO", AS_ROOT);
	if (error == EACCES && geteuid())
		add_obstacle(found, "only root may open /proc/kcore without CAP_DAC_READ_SEARCH",
			     AS_ROOT);
	else if (has_rawio && !locked)
		add_obstacle(found,
			     "lockdown, a user namespace or a security policy forbids /proc/kcore",
			     "record on the host, and see what `sudo dmesg` says of it");
	if (locked)
		add_obstacle(
			found,
			"the kernel's lockdown is 'confidentiality', which forbids /proc/kcore",
			"boot with lockdown=integrity, or without lockdown");
}

bool tw_kernel_check_access(struct tw_error *err)
{
	struct obstacles found = { 0 };
	check_events(&found);
	check_kallsyms(&found);
	check_kcore(&found);
	bool allowed =
		found.causes.failed || found.remedies.failed
			? tw_fail_memory(err)
			: !found.causes.len ||
				  tw_fail(err, TW_UNAVAILABLE, (const char *)found.remedies.data,
					  "the kernel cannot be traced: %s", found.causes.data);
	tw_buffer_free(&found.causes);
	tw_buffer_free(&found.remedies);
	return allowed;
}
