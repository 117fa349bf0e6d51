#include "collector/ptrace/procfs.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>
#include <time.h>

struct tw_procfs_path tw_procfs_path(int32_t tid, const char *file)
{
	struct tw_procfs_path path;
	snprintf(path.text, sizeof(path.text), "/proc/%d/%s", tid, file);
	return path;
}

struct tw_procfs_path tw_procfs_fd_path(int32_t tid, int fd)
{
	struct tw_procfs_path path;
	snprintf(path.text, sizeof(path.text), "/proc/%d/fd/%d", tid, fd);
	return path;
}

int tw_procfs_open(int32_t tid, const char *file, int flags)
{
	return open(tw_procfs_path(tid, file).text, flags | O_CLOEXEC);
}

size_t tw_procfs_read(int32_t tid, const char *file, void *bytes, size_t size)
{
	char own[48]; // outside task/, some files sum up all threads
	snprintf(own, sizeof(own), "task/%d/%s", tid, file);
	tw_cleanup(tw_close_fd) int fd = tw_procfs_open(tid, own, O_RDONLY);
	ssize_t got = fd < 0 ? 0 : read(fd, bytes, size - 1);
	size_t len = got > 0 ? got : 0;
	((char *)bytes)[len] = '\0';
	return len;
}

void tw_procfs_name(int32_t tid, char name[16])
{
	char line[17];
	size_t len = tw_procfs_read(tid, "comm", line, sizeof(line));
	if (len) {
		line[len - 1] = '\0';
		memcpy(name, line, len);
	}
}

char *tw_procfs_command(int32_t tid)
{
	tw_cleanup(tw_close_file) FILE *words = fopen(tw_procfs_path(tid, "cmdline").text, "re");
	tw_cleanup(tw_free) char *word = NULL;
	char *text = NULL;
	size_t word_size = 0, len;
	FILE *line = words ? open_memstream(&text, &len) : NULL;
	if (!line)
		return NULL;
	// A program that sets its title pads it with NULs, so empty words at the end are left out.
	size_t empty = 0;
	for (bool first = true; getdelim(&word, &word_size, '\0', words) > 0; first = false) {
		if (!first && !*word) {
			empty++;
			continue;
		}
		for (; empty; empty--)
			fputs(" ''", line);
		fputs(first ? "" : " ", line);
		tw_text_print_word(line, word);
	}
	fclose(line);
	return text;
}

// The text after the field's colon and tab, in a line that the caller frees.
static const char *find_status(int32_t tid, const char *field, char **line)
{
	tw_cleanup(tw_close_file) FILE *file = fopen(tw_procfs_path(tid, "status").text, "re");
	size_t len = strlen(field), size = 0;
	while (file && getline(line, &size, file) > 0)
		if (strncmp(*line, field, len) == 0 && (*line)[len] == ':')
			return *line + len + 2;
	return NULL;
}

bool tw_procfs_status(int32_t tid, const char *field, int base, uint64_t *value)
{
	tw_cleanup(tw_free) char *line = NULL;
	const char *text = find_status(tid, field, &line);
	if (text)
		*value = strtoull(text, NULL, base);
	return text != NULL;
}

int32_t tw_procfs_own_pid(int32_t tid)
{
	tw_cleanup(tw_free) char *line = NULL;
	const char *ids = find_status(tid, "NStgid", &line);
	const char *last = ids ? strrchr(line, '\t') : NULL;
	return last ? (int32_t)strtol(last, NULL, 10) : 0;
}

// Fields of the stat file, as proc(5) numbers them.
enum { STATE_FIELD = 3, START_TIME_FIELD = 22, CPU_FIELD = 39, STAT_BYTES = 1024 };

// The space before a field that follows the name, or null.
static const char *stat_field(const char *line, int wanted)
{
	const char *space = strrchr(line, ')');
	for (int field = STATE_FIELD; space && field <= wanted; field++)
		space = strchr(space + 1, ' ');
	return space;
}

char tw_procfs_state(int32_t tid, int *cpu)
{
	char line[STAT_BYTES];
	tw_procfs_read(tid, "stat", line, sizeof(line));
	const char *state = stat_field(line, STATE_FIELD), *last_cpu = stat_field(line, CPU_FIELD);
	if (!state)
		return 0;
	if (cpu)
		*cpu = last_cpu ? (int)strtol(last_cpu, NULL, 10) : -1;
	return state[1];
}

uint64_t tw_procfs_age(int32_t tid)
{
	char line[STAT_BYTES];
	tw_procfs_read(tid, "stat", line, sizeof(line));
	const char *ticks = stat_field(line, START_TIME_FIELD);
	if (!ticks)
		return 0;
	uint64_t started = strtoull(ticks, NULL, 10) * (1000000000 / sysconf(_SC_CLK_TCK));
	struct timespec now;
	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * 1000000000ull + now.tv_nsec - started;
}

bool tw_procfs_has_ended(int32_t tid)
{
	char state = tw_procfs_state(tid, NULL);
	return !state || state == 'Z' || state == 'X';
}

uint64_t tw_procfs_auxv(int32_t tid, uint64_t type)
{
	union {
		uint64_t wide[128];
		uint32_t narrow[256];
	} words = { 0 };
	size_t len = tw_procfs_read(tid, "auxv", &words, sizeof(words));
	// In a 32-bit process, the first eight bytes hold a value as well as a type.
	bool is_32bit = words.wide[0] > UINT32_MAX;
	for (size_t i = 0; i + 1 < len / (is_32bit ? 4 : 8); i += 2)
		if ((is_32bit ? words.narrow[i] : words.wide[i]) == type)
			return is_32bit ? words.narrow[i + 1] : words.wide[i + 1];
	return 0;
}
