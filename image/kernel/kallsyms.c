#include "image/kernel/kallsyms.h"

#include "base/limits.h"
#include "base/sort.h"
#include "base/units.h"

// One line of /proc/kallsyms. Its texts lie in the line, and end with no NUL.
struct kallsyms_line {
	uint64_t address;
	char type;
	struct tw_cursor name;
	struct tw_cursor module; // with its brackets; empty for the kernel proper
};

static struct tw_cursor take_line(struct tw_cursor *text)
{
	const uint8_t *start = text->data + text->pos;
	const uint8_t *newline = memchr(start, '\n', tw_cursor_left(text));
	return tw_cursor_slice(text,
			       newline ? (size_t)(newline + 1 - start) : tw_cursor_left(text));
}

// Words are parted by spaces and control characters, so none holds a NUL.
static struct tw_cursor take_word(struct tw_cursor *line)
{
	while (line->pos < line->len && line->data[line->pos] <= ' ')
		line->pos++;
	size_t len = 0;
	while (len < tw_cursor_left(line) && line->data[line->pos + len] > ' ')
		len++;
	return tw_cursor_slice(line, len);
}

// 0 unless the word is a number. strtoull would read past the end of a mapped file.
static uint64_t number_of(struct tw_cursor word, unsigned base)
{
	uint64_t value = 0;
	if (word.len > 2 && word.data[0] == '0' && word.data[1] == 'x')
		word.pos = 2;
	if (tw_cursor_left(&word) > 16)
		return 0;
	for (; word.pos < word.len; word.pos++) {
		unsigned c = word.data[word.pos];
		unsigned digit = c <= '9'            ? c - '0'
				 : (c | 0x20) >= 'a' ? (c | 0x20) - 'a' + 10
						     : base;
		if (digit >= base)
			return 0;
		value = value * base + digit;
	}
	return value;
}

static bool next_function(struct tw_cursor *text, struct kallsyms_line *out)
{
	while (tw_cursor_left(text)) {
		struct tw_cursor line = take_line(text);
		struct tw_cursor address = take_word(&line), type = take_word(&line);
		if (type.len != 1 || !strchr("tTwW", *type.data))
			continue;
		out->address = number_of(address, 16);
		out->type = (char)*type.data;
		out->name = take_word(&line);
		out->module = take_word(&line);
		if (tw_is_kernel_address(out->address) && out->name.len &&
		    TW_MAX(out->name.len, out->module.len) <= TW_MAX_KERNEL_NAME &&
		    (!out->module.len || *out->module.data == '['))
			return true;
	}
	return false;
}

static bool refuse_count(const char *path, size_t limit, const char *what, struct tw_error *err)
{
	return tw_fail(err, TW_LIMIT, "use an intact copy of the file",
		       "%s is past the limit of %s %s", path, tw_show_count(limit).text, what);
}

static bool add_module(const char *path, struct tw_kallsyms *kallsyms, struct tw_cursor name,
		       uint32_t *out, struct tw_error *err)
{
	uint64_t *known =
		tw_map_insert(&kallsyms->module_of_name, tw_hash_bytes(name.data, name.len));
	if (known && !*known) {
		if (kallsyms->modules.len == TW_MAX_KERNEL_MODULES)
			return refuse_count(path, TW_MAX_KERNEL_MODULES, "modules", err);
		if (!tw_vec_fill(&kallsyms->modules, kallsyms->modules.len + 1) ||
		    !(tw_vec_last(&kallsyms->modules)->name =
			      strndup((const char *)name.data, name.len)))
			return tw_fail_memory(err);
		*known = kallsyms->modules.len;
	}
	*out = known ? *known - 1 : 0;
	return known || tw_fail_memory(err);
}

static bool read_symbols(const char *path, struct tw_cursor text, struct tw_kallsyms *out,
			 struct tw_error *err)
{
	// A name and its NUL are shorter than its line. Pages that stay unused cost nothing.
	char *next_name = out->names = malloc(text.len + 1);
	if (!next_name)
		return tw_fail_memory(err);
	for (struct kallsyms_line line; next_function(&text, &line);) {
		struct tw_kernel_symbol symbol = { line.address, next_name, .type = line.type };
		next_name = mempcpy(next_name, line.name.data, line.name.len);
		*next_name++ = '\0';
		if (out->symbols.len == TW_MAX_KERNEL_SYMBOLS)
			return refuse_count(path, TW_MAX_KERNEL_SYMBOLS, "functions", err);
		if (line.module.len && !add_module(path, out, line.module, &symbol.module, err))
			return false;
		if (!tw_vec_push(&out->symbols, symbol))
			return tw_fail_memory(err);
	}
	tw_vec_sort_by_address(&out->symbols);
	return true;
}

// A line is "ext4 983040 1 - Live 0xffffffffc0400000".
bool tw_kallsyms_parse_modules(const char *path, struct tw_cursor text, struct tw_kallsyms *out,
			       struct tw_error *err)
{
	enum { NAME, SIZE, STATE = 4, ADDRESS, WORDS };
	while (tw_cursor_left(&text)) {
		struct tw_cursor line = take_line(&text), words[WORDS];
		for (size_t i = 0; i < WORDS; i++)
			words[i] = take_word(&line);
		uint64_t start = number_of(words[ADDRESS], 16);
		uint64_t end = start + number_of(words[SIZE], 10);
		bool loading = words[STATE].len == strlen("Loading") &&
			       !memcmp(words[STATE].data, "Loading", words[STATE].len);
		if (loading || !tw_is_kernel_address(start) || end <= start ||
		    words[NAME].len > TW_MAX_KERNEL_NAME)
			continue;
		char name[TW_MAX_KERNEL_NAME + sizeof("[]")];
		snprintf(name, sizeof(name), "[%.*s]", (int)words[NAME].len, words[NAME].data);
		uint32_t index;
		if (!add_module(path, out, tw_cursor_over(name, strlen(name)), &index, err))
			return false;
		out->modules.items[index].start = start;
		out->modules.items[index].end = end;
	}
	return true;
}

bool tw_kallsyms_parse(const char *path, struct tw_cursor kallsyms, struct tw_cursor modules,
		       struct tw_kallsyms *out, struct tw_error *err)
{
	uint32_t first;
	if (!add_module(path, out, tw_cursor_over(TW_KERNEL_IMAGE, strlen(TW_KERNEL_IMAGE)), &first,
			err) ||
	    !read_symbols(path, kallsyms, out, err) ||
	    !tw_kallsyms_parse_modules(path, modules, out, err))
		return false;
	return out->symbols.len ||
	       tw_fail(err, TW_BAD_INPUT, "record as root, with kernel.kptr_restrict below 2",
		       "%s gives the address of no kernel function", path);
}

void tw_kallsyms_free(struct tw_kallsyms *kallsyms)
{
	tw_vec_each(module, &kallsyms->modules)
		free(module->name);
	tw_vec_free(&kallsyms->modules);
	tw_vec_free(&kallsyms->symbols);
	tw_map_free(&kallsyms->module_of_name);
	free(kallsyms->names);
}

uint64_t tw_kallsyms_address(const struct tw_kallsyms *kallsyms, const char *name)
{
	tw_vec_each(symbol, &kallsyms->symbols)
		if (symbol->name && !strcmp(symbol->name, name))
			return symbol->address;
	return 0;
}

const struct tw_kernel_module *tw_kallsyms_module(const struct tw_kallsyms *kallsyms,
						  const char *name)
{
	const uint64_t *known =
		tw_map_find(&kallsyms->module_of_name, tw_hash_bytes(name, strlen(name)));
	return known ? &kallsyms->modules.items[*known - 1] : NULL;
}
