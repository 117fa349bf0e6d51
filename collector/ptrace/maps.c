#include "collector/ptrace/maps.h"

#include "base/cleanup.h"
#include "collector/ptrace/procfs.h"

#include <fcntl.h>
#include <string.h>

static bool read_text(int32_t tid, struct tw_buffer *text)
{
	enum { CHUNK = 1 << 14 };
	tw_cleanup(tw_close_fd) int fd = tw_procfs_open(tid, "maps", O_RDONLY);
	for (uint8_t *room; fd >= 0 && (room = tw_buffer_room(text, CHUNK + 1));) {
		ssize_t len = read(fd, room, CHUNK);
		if (len <= 0) {
			*room = '\0';
			return len == 0;
		}
		text->len += len;
	}
	return false;
}

bool tw_strip_deleted_mark(char *name)
{
	static const char mark[] = " (deleted)";
	size_t len = strlen(name), mark_len = strlen(mark);
	bool deleted = len > mark_len && !strcmp(name + len - mark_len, mark);
	if (deleted)
		name[len - mark_len] = '\0';
	return deleted;
}

// The kernel writes a newline in a name as \012.
static bool clean_name(char *name)
{
	for (char *escape = name; (escape = strstr(escape, "\\012"));) {
		*escape++ = '\n';
		memmove(escape, escape + 3, strlen(escape + 3) + 1);
	}
	return tw_strip_deleted_mark(name);
}

// "START-END rwxp OFFSET MAJOR:MINOR INODE   NAME"
static struct tw_area parse_line(char *at)
{
	struct tw_area area = { .start = strtoull(at, &at, 16) };
	area.end = strtoull(at + 1, &at, 16);
	area.readable = at[1] == 'r';
	area.writable = at[2] == 'w';
	area.executable = at[3] == 'x';
	area.shared = at[4] == 's';
	area.offset = strtoull(at + 5, &at, 16);
	area.device = strtoull(at, &at, 16) << 32;
	area.device |= strtoull(at + 1, &at, 16);
	area.inode = strtoull(at, &at, 10);
	at += strspn(at, " ");
	area.deleted = clean_name(at);
	area.name = at;
	return area;
}

bool tw_maps_read(int32_t tid, struct tw_maps *out)
{
	*out = (struct tw_maps){ 0 };
	if (!read_text(tid, &out->text))
		return false;
	for (char *line = (char *)out->text.data, *end; (end = strchr(line, '\n'));
	     line = end + 1) {
		*end = '\0';
		if (!tw_vec_push(&out->areas, parse_line(line)))
			return false;
	}
	return out->areas.len > 0;
}

void tw_maps_free(struct tw_maps *maps)
{
	tw_vec_free(&maps->areas);
	tw_buffer_free(&maps->text);
}

size_t tw_maps_from(const struct tw_maps *maps, uint64_t address)
{
	size_t low = 0, high = maps->areas.len;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (maps->areas.items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
