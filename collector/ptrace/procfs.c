#include "collector/ptrace/procfs.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>

struct tw_procfs_path tw_procfs_path(int32_t tid, const char *file)
{
	struct tw_procfs_path path;
	snprintf(path.text, sizeof(path.text), "/proc/%d/%s", tid, file);
	return path;
}

int tw_procfs_open(int32_t tid, const char *file, int flags)
{
	return open(tw_procfs_path(tid, file).text, flags | O_CLOEXEC);
}

// Gives the length read, and puts a NUL after it.
static size_t read_start(int32_t tid, const char *file, void *bytes, size_t size)
{
	tw_cleanup(tw_close_fd) int fd = tw_procfs_open(tid, file, O_RDONLY);
	ssize_t got = fd < 0 ? 0 : read(fd, bytes, size - 1);
	size_t len = got > 0 ? got : 0;
	((char *)bytes)[len] = '\0';
	return len;
}

void tw_procfs_name(int32_t tid, char name[16])
{
	char line[17];
	size_t len = read_start(tid, "comm", line, sizeof(line));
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
	for (bool first = true; getdelim(&word, &word_size, '\0', words) > 0; first = false) {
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

bool tw_procfs_has_ended(int32_t tid)
{
	tw_cleanup(tw_free) char *line = NULL;
	const char *state = find_status(tid, "State", &line);
	return !state || *state == 'Z' || *state == 'X';
}

uint64_t tw_procfs_auxv(int32_t tid, uint64_t type)
{
	union {
		uint64_t wide[128];
		uint32_t narrow[256];
	} words = { 0 };
	size_t len = read_start(tid, "auxv", &words, sizeof(words));
	// In a 32-bit process, the first eight bytes hold a value as well as a type.
	bool is_32bit = words.wide[0] > UINT32_MAX;
	for (size_t i = 0; i + 1 < len / (is_32bit ? 4 : 8); i += 2)
		if ((is_32bit ? words.narrow[i] : words.wide[i]) == type)
			return is_32bit ? words.narrow[i + 1] : words.wide[i + 1];
	return 0;
}
