#include "collector/sampler/tracepoints.h"

#include "base/buffer.h"
#include "base/cleanup.h"

#include <errno.h>
#include <string.h>

// Null, with errno set, if no tracefs can be read.
static const char *find_events_folder(void)
{
	static const char usual[] = "/sys/kernel/tracing/events";
	static const char older[] = "/sys/kernel/debug/tracing/events";
	if (!access(usual, X_OK))
		return usual;
	int number = errno;
	if (!access(older, X_OK))
		return older;
	errno = number;
	return NULL;
}

static FILE *open_file(const char *name, const char *file, struct tw_error *err)
{
	const char *folder = find_events_folder(), *colon = strchr(name, ':');
	if (!folder && errno == ENOENT) {
		tw_error_set(
			err, TW_UNAVAILABLE,
			"run `sudo mount -t tracefs tracefs /sys/kernel/tracing`, and record as root",
			"tracefs is not mounted");
		return NULL;
	}
	FILE *stream = NULL;
	if (folder) {
		tw_cleanup(tw_free) char *path = tw_asprintf(
			"%s/%.*s/%s/%s", folder, (int)(colon - name), name, colon + 1, file);
		stream = path ? fopen(path, "re") : NULL;
	}
	if (!stream && errno == EACCES)
		tw_error_set(err, TW_UNAVAILABLE, "record with sudo",
			     "this user may not read the kernel's tracepoints");
	else if (!stream)
		tw_error_set(err, TW_NOT_FOUND, "`perf list tracepoint` lists those that it has",
			     "this kernel has no tracepoint %s", name);
	return stream;
}

bool tw_tracepoint_id(const char *name, uint64_t *id, struct tw_error *err)
{
	tw_cleanup(tw_close_file) FILE *stream = open_file(name, "id", err);
	char line[32];
	if (!stream)
		return false;
	if (!fgets(line, sizeof(line), stream))
		return tw_fail_errno(err, "cannot read the id of the tracepoint %s", name);
	*id = strtoull(line, NULL, 10);
	return true;
}

// A line is like "\tfield:char next_comm[16];\toffset:40;\tsize:16;\tsigned:0;".
static bool describes(const char *line, const char *field)
{
	const char *end = line + strcspn(line, "[;");
	size_t len = strlen(field);
	return (size_t)(end - line) > len && *(end - len - 1) == ' ' &&
	       !strncmp(end - len, field, len);
}

bool tw_tracepoint_field(const char *name, const char *field, uint32_t *offset,
			 struct tw_error *err)
{
	static const char label[] = "offset:";
	tw_cleanup(tw_close_file) FILE *stream = open_file(name, "format", err);
	if (!stream)
		return false;
	for (char line[256]; fgets(line, sizeof(line), stream);) {
		const char *number = strstr(line, label);
		if (number && describes(line, field)) {
			*offset = strtoul(number + strlen(label), NULL, 10);
			return true;
		}
	}
	return tw_fail(err, TW_UNAVAILABLE, "please report this, with the kernel's version",
		       "the tracepoint %s has no field %s", name, field);
}
