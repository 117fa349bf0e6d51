#include "recording/format/jit_logs.h"

#include "base/limits.h"
#include "base/vec.h"

#include <ctype.h>
#include <elf.h>

#define JITDUMP_MAGIC 0x4a695444
#define JITDUMP_FLAGS_ARCH_TIMESTAMP 1
enum { HEADER_BYTES = 40, RECORD_HEADER_BYTES = 16, NEWEST_VERSION = 2 };
enum { JIT_CODE_LOAD, JIT_CODE_MOVE };

static bool is_numbered_file(const char *path, const char *prefix, const char *suffix)
{
	const char *name = basename(path);
	if (strncmp(name, prefix, strlen(prefix)) != 0)
		return false;
	name += strlen(prefix);
	size_t digits = strspn(name, "0123456789");
	return digits && !strcmp(name + digits, suffix);
}

bool tw_is_jitdump_path(const char *path)
{
	return is_numbered_file(path, "jit-", ".dump");
}

bool tw_is_perf_map_path(const char *path)
{
	return is_numbered_file(path, "perf-", ".map");
}

static bool read_header(struct tw_jitdump *dump, struct tw_cursor *in)
{
	struct tw_cursor rest = *in, header = tw_cursor_slice(&rest, HEADER_BYTES);
	if (rest.overrun)
		return false;
	uint32_t magic = tw_cursor_le(&header, 4), version = tw_cursor_le(&header, 4);
	uint32_t size = tw_cursor_le(&header, 4), machine = tw_cursor_le(&header, 4);
	tw_cursor_take(&header, 16); // padding, the pid and the time
	dump->has_tsc = tw_cursor_le(&header, 8) & JITDUMP_FLAGS_ARCH_TIMESTAMP;
	if (magic != JITDUMP_MAGIC || size < HEADER_BYTES || size > TW_MAX_JIT_RECORD_BYTES)
		dump->fault = "is not a jitdump file";
	else if (version > NEWEST_VERSION)
		dump->fault = "is in a newer format";
	else if (machine != EM_X86_64)
		dump->fault = "is not for x86-64";
	else if (size <= tw_cursor_left(in))
		dump->has_header = tw_cursor_take(in, size);
	return dump->has_header;
}

static void read_load(struct tw_cursor *body, struct tw_code_record *out)
{
	out->change = TW_CODE_LOADED;
	out->address = tw_cursor_le(body, 8);
	out->size = tw_cursor_le(body, 8);
	tw_cursor_take(body, 8); // the function's index
	out->name = tw_cursor_string(body);
	// The specification has the code follow the name, but perf takes it from the record's end.
	// Writers pad records at either place, and those that pad at the end do so with zeros.
	struct tw_cursor after_name = *body;
	out->bytes = tw_cursor_take(body, out->size);
	while (out->bytes && tw_cursor_left(body))
		if (tw_cursor_le(body, 1))
			out->bytes = after_name.data + after_name.len - out->size;
}

static void read_move(struct tw_cursor *body, struct tw_code_record *out)
{
	out->change = TW_CODE_MOVED;
	out->old_address = tw_cursor_le(body, 8);
	out->address = tw_cursor_le(body, 8);
	out->size = tw_cursor_le(body, 8);
}

bool tw_jitdump_next(struct tw_jitdump *dump, struct tw_cursor *in, struct tw_code_record *out)
{
	if (dump->fault || (!dump->has_header && !read_header(dump, in)))
		return false;
	while (!dump->fault && tw_cursor_left(in) >= RECORD_HEADER_BYTES) {
		struct tw_cursor rest = *in;
		uint32_t id = tw_cursor_le(&rest, 4), size = tw_cursor_le(&rest, 4);
		*out = (struct tw_code_record){ .time = tw_cursor_le(&rest, 8) };
		if (size > TW_MAX_JIT_RECORD_BYTES)
			dump->fault = "is damaged, or has a record past the limit of 64 MiB";
		else if (size && size < RECORD_HEADER_BYTES)
			dump->fault = "is damaged";
		// Zeros are room that a writer has reserved.
		if (dump->fault || !size || size > tw_cursor_left(in))
			break;
		struct tw_cursor body = tw_cursor_slice(&rest, size - RECORD_HEADER_BYTES);
		*in = rest;
		if (id != JIT_CODE_LOAD && id != JIT_CODE_MOVE)
			continue;
		tw_cursor_take(&body, 16); // the pid, the tid, and the address once more
		if (id == JIT_CODE_LOAD)
			read_load(&body, out);
		else
			read_move(&body, out);
		if (body.overrun)
			dump->fault = "is damaged";
		else if (tw_code_record_is_valid(out))
			return true;
	}
	return false;
}

// A hexadecimal number, with or without 0x, that a space follows.
static bool take_number(char **text, uint64_t *out)
{
	*text += strspn(*text, " \t");
	if (!isxdigit((unsigned char)**text))
		return false;
	*out = strtoull(*text, text, 16);
	return **text == ' ' || **text == '\t';
}

static bool parse_line(char *line, size_t len, struct tw_code_record *out)
{
	while (len && isspace((unsigned char)line[len - 1]))
		len--;
	line[len] = '\0';
	*out = (struct tw_code_record){ .change = TW_CODE_LOADED };
	if (!take_number(&line, &out->address) || !take_number(&line, &out->size))
		return false;
	out->name = line + strspn(line, " \t");
	return tw_code_record_is_valid(out);
}

bool tw_perf_map_next(struct tw_cursor *in, struct tw_buffer *name, struct tw_code_record *out)
{
	while (tw_cursor_left(in)) {
		const uint8_t *start = in->data + in->pos;
		const uint8_t *end = memchr(start, '\n', tw_cursor_left(in));
		if (!end)
			break;
		size_t len = TW_MIN((size_t)(end - start), TW_MAX_PERF_MAP_LINE);
		char *line = (char *)tw_buffer_room(name, len + 1);
		if (!line)
			break;
		tw_cursor_take(in, end - start + 1);
		if (parse_line(memcpy(line, start, len), len, out))
			return true;
	}
	return false;
}
