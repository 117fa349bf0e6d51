/* parse_setup.c: parses the PT configuration, CPU model, command line and build-ids from perf's own
 * records and feature sections. */
#include "recording/reader/steps.h"

#include "base/cleanup.h"
#include "base/wording.h"
#include "image/elf/build_id.h"

void tw_parse_auxtrace_info(struct tw_parser *parser, struct tw_raw_record *record)
{
	uint32_t kind = tw_cursor_le(&record->body, 8);
	parser->has_pt = kind == TW_PERF_INTEL_PT;
	parser->has_other_trace = !parser->has_pt;
	for (size_t i = 0; i < TW_INFO_WORDS && tw_cursor_left(&record->body) >= 8; i++)
		parser->info[i] = tw_cursor_le(&record->body, 8);
}

static const char *take_string(struct tw_cursor *table)
{
	struct tw_cursor text = tw_cursor_slice(table, tw_cursor_le(table, 4));
	return tw_cursor_string(&text);
}

static void read_cpu(struct tw_pt_setup *pt, const char *text)
{
	static const char vendor[] = "GenuineIntel";
	if (strncmp(text, vendor, strlen(vendor)) != 0)
		return;
	unsigned long numbers[3] = { 0 };
	char *rest = (char *)text + strlen(vendor);
	for (size_t i = 0; i < TW_COUNT(numbers) && *rest == ','; i++)
		numbers[i] = strtoul(rest + 1, &rest, 10);
	pt->family = numbers[0];
	pt->model = numbers[1];
	pt->stepping = numbers[2];
}

static bool read_command(struct tw_parser *parser, struct tw_cursor table, struct tw_error *err)
{
	tw_cleanup(tw_buffer_free) struct tw_buffer line = { 0 };
	for (uint32_t words = tw_cursor_le(&table, 4); words && !table.overrun; words--)
		tw_buffer_format(&line, "%s%s", line.len ? " " : "", take_string(&table));
	if (line.len)
		parser->recording->setup.command =
			tw_parser_intern(parser, (const char *)line.data);
	return (!line.failed && (!line.len || parser->recording->setup.command)) ||
	       tw_fail_memory(err);
}

// Older perf pads every id to 20 bytes, and does not say how long it was. Linkers make ids of 8,
// 16 or 20 bytes.
static uint8_t unpadded_len(const uint8_t *id)
{
	size_t len = 20;
	while (len && !id[len - 1])
		len--;
	return len > 16 ? 20 : len > 8 ? 16 : len ? 8 : 0;
}

static bool read_build_id(struct tw_parser *parser, uint16_t misc, struct tw_cursor entry)
{
	struct tw_build_id id = { 0 };
	tw_cursor_le(&entry, 4); // the pid, which tells host from guest
	tw_cursor_read(&entry, id.bytes, sizeof(id.bytes));
	uint8_t len = tw_cursor_le(&entry, 4);
	const char *name = tw_cursor_string(&entry);
	unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	id.len = misc & TW_PERF_MISC_BUILD_ID_SIZE && len <= 20 ? len : unpadded_len(id.bytes);
	if (!entry.overrun && mode == PERF_RECORD_MISC_KERNEL)
		tw_parse_kernel_build_id(parser, name, id);
	if (entry.overrun || mode != PERF_RECORD_MISC_USER)
		return true;
	name = tw_parser_intern(parser, name);
	uint64_t *known = name ? tw_map_insert(&parser->build_id_of_name, (uintptr_t)name) : NULL;
	if (!known)
		return false;
	if (!*known)
		*known = tw_vec_push(&parser->build_ids, id) ? parser->build_ids.len : 0;
	else if (!tw_build_id_equal(parser->build_ids.items[*known - 1], id))
		// Two files had this name, and nothing tells which mapping was which.
		parser->build_ids.items[*known - 1].len = 0;
	return *known;
}

static bool read_build_ids(struct tw_parser *parser, struct tw_cursor table, struct tw_error *err)
{
	struct perf_event_header header;
	while (!table.overrun && tw_cursor_read(&table, &header, sizeof(header))) {
		struct tw_cursor entry = tw_cursor_slice(&table, header.size - sizeof(header));
		if (!read_build_id(parser, header.misc, entry))
			return tw_fail_memory(err);
	}
	return true;
}

bool tw_parse_feature(struct tw_parser *parser, struct tw_raw_record *record, struct tw_error *err)
{
	// tickwise's own recordings have all this in private records and MMAP2 records.
	if (parser->recording->format_version)
		return true;
	struct tw_cursor table = record->body;
	if (record->misc == TW_FEATURE_BUILD_ID)
		return read_build_ids(parser, table, err);
	if (record->misc == TW_FEATURE_CMDLINE)
		return read_command(parser, table, err);
	if (record->misc == TW_FEATURE_BPF_PROG_INFO)
		return tw_parse_bpf_programs(parser, table, err);
	if (record->misc == TW_FEATURE_OSRELEASE)
		parser->kernel.identity.release = tw_parser_intern(parser, take_string(&table));
	if (record->misc == TW_FEATURE_CPUID)
		read_cpu(&parser->recording->setup.pt, take_string(&table));
	return true;
}

static void read_config(struct tw_pt_setup *pt, const struct perf_event_attr *attr)
{
	pt->tsc = attr->config >> TW_CONFIG_TSC & 1;
	pt->mtc = attr->config >> TW_CONFIG_MTC & 1;
	pt->cyc = attr->config >> TW_CONFIG_CYC & 1;
	pt->noretcomp = attr->config >> TW_CONFIG_NORETCOMP & 1;
	pt->mtc_period = attr->config >> TW_CONFIG_MTC_PERIOD & 15;
	pt->cyc_threshold = attr->config >> TW_CONFIG_CYC_THRESHOLD & 15;
	pt->psb_period = attr->config >> TW_CONFIG_PSB_PERIOD & 15;
	pt->kernel = !attr->exclude_kernel;
}

// The setting that keeps the flow out of the trace, or null. Without the `pt` bit, the driver
// traces branches whatever the `branch` bit says.
static const char *setting_without_flow(uint64_t config)
{
	if (config >> TW_CONFIG_PT & 1 && !(config >> TW_CONFIG_BRANCH & 1))
		return "branch=0, so its trace holds no branches";
	if (config >> TW_CONFIG_NOTNT & 1)
		return "notnt, so its trace holds no conditional branches";
	return NULL;
}

bool tw_finalize_setup(struct tw_parser *parser, struct tw_error *err)
{
	struct tw_setup *setup = &parser->recording->setup;
	const uint64_t *info = parser->info;
	parser->recording->unit =
		!tw_source_caps(setup->source)->has_time ? TW_UNIT_INSTRUCTIONS : TW_UNIT_NS;
	if (!parser->has_pt)
		return true;
	tw_vec_each(attr, &parser->events.attrs) {
		if (attr->type != info[TW_INFO_PMU_TYPE])
			continue;
		const char *reason = setting_without_flow(attr->config);
		if (reason)
			return tw_fail(
				err, TW_BAD_INPUT,
				TW_CLI_OR_LIBRARY(
					"record without that setting: `perf record -e intel_pt//u`",
					"record without that setting"),
				"%s was recorded with %s", parser->recording->path, reason);
		read_config(&setup->pt, attr);
	}
	setup->pt.filtered = info[TW_INFO_FILTER_LEN];
	setup->pt.tsc_ratio_n = info[TW_INFO_TSC_RATIO_N];
	setup->pt.tsc_ratio_d = info[TW_INFO_TSC_RATIO_D];
	setup->pt.nonturbo_ratio = info[TW_INFO_NONTURBO_RATIO];
	if (!parser->recording->format_version && info[TW_INFO_HAS_TIME_ZERO] &&
	    info[TW_INFO_TIME_SHIFT] < 64)
		setup->conv =
			(struct tw_time_conv){ info[TW_INFO_TIME_ZERO], info[TW_INFO_TIME_MULT],
					       info[TW_INFO_TIME_SHIFT] };
	return true;
}
