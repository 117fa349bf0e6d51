/* parse_kernel.c: collects the records that say where the kernel's code was, and how it changed. */
#include "recording/reader/steps.h"

#include "base/limits.h"

#include <linux/bpf.h>

// The length of "ext4" in "/lib/modules/6.1.0/ext4.ko.xz", or 0 if that is no module's file.
static size_t module_name_len(const char *path)
{
	const char *suffix = strstr(basename(path), ".ko");
	return suffix && (!suffix[3] || suffix[3] == '.') ? (size_t)(suffix - basename(path)) : 0;
}

// perf names a module by its file if it has found that, and otherwise as "[ext4]".
static const char *module_image_name(struct tw_parser *parser, const char *path)
{
	char name[TW_MAX_KERNEL_NAME];
	size_t len = module_name_len(path);
	if (!len)
		return tw_parser_intern(parser, path);
	snprintf(name, sizeof(name), "[%.*s]", (int)len, basename(path));
	for (char *dash = name; (dash = strchr(dash, '-'));)
		*dash = '_';
	return tw_parser_intern(parser, name);
}

bool tw_parse_kernel_mmap(struct tw_parser *parser, const struct tw_sideband_event *mapped,
			  struct tw_error *err)
{
	struct tw_kernel_identity *kernel = &parser->kernel.identity;
	size_t prefix = strlen(TW_KERNEL_IMAGE);
	if (!strncmp(mapped->name, TW_KERNEL_IMAGE, prefix)) {
		// As in "[kernel.kallsyms]_text". The offset is that symbol's address.
		kernel->symbol = tw_parser_intern(parser, mapped->name + prefix);
		kernel->address = tw_is_kernel_address(mapped->offset) ? mapped->offset : 0;
		if (mapped->build_id.len)
			kernel->build_id = mapped->build_id;
		return kernel->symbol || tw_fail_memory(err);
	}
	struct tw_loaded_module module = { module_image_name(parser, mapped->name), mapped->start,
					   mapped->start + mapped->size };
	if (!tw_is_kernel_address(module.start) || module.end <= module.start)
		return true;
	return tw_parser_check_limit(parser, kernel->modules.len, TW_MAX_KERNEL_MODULES,
				     "kernel modules", err) &&
	       ((module.name && tw_vec_push(&kernel->modules, module)) || tw_fail_memory(err));
}

void tw_parse_kernel_build_id(struct tw_parser *parser, const char *name, struct tw_build_id id)
{
	// perf gives the path of a vmlinux, if it has read one.
	bool is_vmlinux = *name == '/' && !module_name_len(name);
	if (!parser->kernel.identity.build_id.len && (is_vmlinux || !strcmp(name, TW_KERNEL_IMAGE)))
		parser->kernel.identity.build_id = id;
}

static bool add_change(struct tw_parser *parser, struct tw_kernel_change change,
		       struct tw_error *err)
{
	change.order = parser->kernel.changes.len;
	return tw_parser_check_limit(parser, parser->kernel.changes.len, TW_MAX_KERNEL_CHANGES,
				     "changes to the kernel's code", err) &&
	       (tw_vec_push(&parser->kernel.changes, change) || tw_fail_memory(err));
}

bool tw_parse_kernel_function(struct tw_parser *parser, const char *image,
			      const struct tw_code_record *record, struct tw_error *err)
{
	struct tw_kernel_change change = {
		record->time,         record->address,        .kind = TW_KERNEL_FUNCTION,
		.size = record->size, .bytes = record->bytes, .name = record->name,
		.image = image
	};
	return record->change != TW_CODE_LOADED || !tw_is_kernel_address(record->address) ||
	       add_change(parser, change, err);
}

bool tw_parse_kernel_change(struct tw_parser *parser, struct tw_raw_record *record,
			    struct tw_error *err)
{
	struct tw_kernel_change change;
	if (!tw_kernel_change_decode(record->type, &record->body, &change))
		return true;
	change.time = parser->sample.time;
	if (change.name && !(change.name = tw_parser_intern(parser, change.name)))
		return tw_fail_memory(err);
	if (change.bytes &&
	    !(change.bytes = tw_parser_copy(parser, change.bytes, change.old_size + change.size)))
		return tw_fail_memory(err);
	return add_change(parser, change, err);
}

static struct tw_cursor array_at(struct tw_cursor data, uint64_t offset, uint64_t len)
{
	tw_cursor_take(&data, offset);
	return tw_cursor_slice(&data, data.overrun ? 0 : len);
}

uint64_t tw_bpf_function_key(uint64_t address, uint64_t size)
{
	const uint64_t place[] = { address, size };
	return tw_hash_bytes(place, sizeof(place));
}

// The machine code of a program's functions lies in one array, one after another.
static bool read_bpf_program(struct tw_parser *parser, const struct bpf_prog_info *info,
			     struct tw_cursor data)
{
	struct tw_cursor code = array_at(data, info->jited_prog_insns, info->jited_prog_len);
	struct tw_cursor addresses = array_at(data, info->jited_ksyms, info->nr_jited_ksyms * 8ull);
	struct tw_cursor sizes =
		array_at(data, info->jited_func_lens, info->nr_jited_func_lens * 4ull);
	while (tw_cursor_left(&addresses)) {
		uint64_t address = tw_cursor_le(&addresses, 8), size = tw_cursor_le(&sizes, 4);
		const uint8_t *bytes = tw_cursor_take(&code, size);
		if (!size || !bytes)
			break;
		uint64_t key = tw_bpf_function_key(address, size);
		// If two programs took turns in one place, nothing tells which was which.
		bool ambiguous = tw_map_find(&parser->kernel.bpf_code, key);
		if ((!ambiguous && !(bytes = tw_parser_copy(parser, bytes, size))) ||
		    !tw_map_set(&parser->kernel.bpf_code, key, ambiguous ? 0 : (uintptr_t)bytes))
			return false;
	}
	return true;
}

bool tw_parse_bpf_programs(struct tw_parser *parser, struct tw_cursor table, struct tw_error *err)
{
	enum { JITED_INSNS = 1 << 0, JITED_KSYMS = 1 << 3, JITED_FUNC_LENS = 1 << 4 };
	const uint64_t needed = JITED_INSNS | JITED_KSYMS | JITED_FUNC_LENS;
	for (uint32_t left = tw_cursor_le(&table, 4); left && !table.overrun; left--) {
		uint32_t info_len = tw_cursor_le(&table, 4), data_len = tw_cursor_le(&table, 4);
		uint64_t arrays = tw_cursor_le(&table, 8);
		struct tw_cursor stored = tw_cursor_slice(&table, info_len);
		struct tw_cursor data = tw_cursor_slice(&table, data_len);
		// perf has replaced the pointers in this with offsets into the data.
		struct bpf_prog_info info = { 0 };
		tw_cursor_read(&stored, &info, TW_MIN(stored.len, sizeof(info)));
		if ((arrays & needed) == needed && !read_bpf_program(parser, &info, data))
			return tw_fail_memory(err);
	}
	return true;
}
