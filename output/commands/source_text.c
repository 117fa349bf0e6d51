#include "output/commands/source_text.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_SOURCE_BYTES = 64 << 20 };

static bool open_at(const struct tw_sources *sources, const char *path, struct tw_mapped *out)
{
	struct tw_error ignored;
	struct stat status;
	if (!tw_file_map(path, MAX_SOURCE_BYTES, out, &ignored))
		return false;
	if (sources->recorded_ns && stat(path, &status) == 0 &&
	    (uint64_t)status.st_mtime > sources->recorded_ns / 1000000000)
		tw_note(sources->search.notes,
			"%s changed after the recording, so its lines may have moved", path);
	return true;
}

// Tries each suffix of the path under each folder, the longest first, and then the path itself.
static void find_file(const struct tw_sources *sources, const char *path, struct tw_mapped *out)
{
	for (const char *suffix = path; suffix; suffix = strchr(suffix + 1, '/')) {
		for (size_t i = 0; i < sources->search.count; i++) {
			char joined[PATH_MAX];
			if (snprintf(joined, sizeof(joined), "%s/%s", sources->search.paths[i],
				     suffix + (*suffix == '/')) < (int)sizeof(joined) &&
			    open_at(sources, joined, out))
				return;
		}
	}
	open_at(sources, path, out);
}

static const struct tw_source_file *file_of(struct tw_sources *sources, const char *path)
{
	uint64_t *index = tw_map_insert(&sources->indexes, tw_hash_bytes(path, strlen(path)));
	if (index && *index)
		return &sources->files.items[*index - 1];
	if (!index || !tw_vec_fill(&sources->files, sources->files.len + 1))
		return NULL;
	*index = sources->files.len;
	struct tw_source_file *file = tw_vec_last(&sources->files);
	find_file(sources, path, &file->bytes);
	for (size_t at = 0; at < file->bytes.len && tw_vec_push(&file->lines, at);) {
		const uint8_t *end = memchr(file->bytes.data + at, '\n', file->bytes.len - at);
		at = end ? (size_t)(end - file->bytes.data) + 1 : file->bytes.len;
	}
	return file;
}

struct tw_source_text tw_source_text(struct tw_sources *sources, struct tw_line line)
{
	struct tw_source_text shown = { "" };
	const struct tw_source_file *file =
		line.file && *line.file ? file_of(sources, line.file) : NULL;
	if (!file || line.line == 0 || line.line > file->lines.len)
		return shown;
	const uint8_t *bytes = file->bytes.data;
	size_t at = file->lines.items[line.line - 1], len = 0;
	size_t end = line.line < file->lines.len ? file->lines.items[line.line] : file->bytes.len;
	if (at == 0 && end >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0)
		at = 3;
	while (at < end && isspace(bytes[at]))
		at++;
	while (at < end && isspace(bytes[end - 1]))
		end--;
	if (end - at >= sizeof(shown.text))
		for (end = at + sizeof(shown.text) - 1; end > at && (bytes[end] & 0xc0) == 0x80;)
			end--; // not inside a character
	for (; at < end; at++)
		shown.text[len++] = (char)(bytes[at] == '\t' ? ' ' : bytes[at]);
	return shown;
}

void tw_sources_free(struct tw_sources *sources)
{
	tw_vec_each(file, &sources->files) {
		tw_file_unmap(&file->bytes);
		tw_vec_free(&file->lines);
	}
	tw_vec_free(&sources->files);
	tw_map_free(&sources->indexes);
}
