#include "recording/writer/encode.h"

#include "base/vec.h"

#include <limits.h>

// The kernel assigns the intel_pt PMU type at boot. Any number that is not a fixed type will do.
#define PT_PMU_TYPE 8
// perf 6.1 refuses a longer perf_event_attr.
#define ATTR_SIZE PERF_ATTR_SIZE_VER7
#define SAMPLE_TYPE \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | \
	 PERF_SAMPLE_CPU)
// The offset of the raw data's size in a sample of that type.
#define RAW_SIZE_AT 48

static void patch(struct tw_buffer *out, size_t at, uint64_t value, size_t width)
{
	if (!out->failed)
		memcpy(out->data + at, &value, width);
}

size_t tw_encode_begin(struct tw_buffer *out, uint32_t type, uint16_t misc)
{
	struct perf_event_header header = { .type = type, .misc = misc };
	size_t start = out->len;
	tw_buffer_add(out, &header, sizeof(header));
	return start;
}

size_t tw_encode_begin_thread(struct tw_buffer *out, uint32_t type, uint16_t misc,
			      struct tw_stamp stamp)
{
	size_t start = tw_encode_begin(out, type, misc | PERF_RECORD_MISC_USER);
	tw_buffer_le(out, stamp.pid, 4);
	tw_buffer_le(out, stamp.tid, 4);
	return start;
}

void tw_encode_end(struct tw_buffer *out, size_t start)
{
	patch(out, start + offsetof(struct perf_event_header, size), out->len - start, 2);
}

static void encode_sample_id(struct tw_buffer *out, struct tw_stamp stamp)
{
	tw_buffer_le(out, stamp.pid, 4);
	tw_buffer_le(out, stamp.tid, 4);
	tw_buffer_le(out, stamp.time, 8);
	// Buffers are per thread, so the CPU is unknown, but perf rejects a switch on CPU -1.
	tw_buffer_le(out, 0, 8);
}

void tw_encode_end_sample_id(struct tw_buffer *out, size_t start, struct tw_stamp stamp,
			     enum tw_event_id event)
{
	encode_sample_id(out, stamp);
	tw_buffer_le(out, event, 8);
	tw_encode_end(out, start);
}

size_t tw_encode_begin_private(struct tw_buffer *out, struct tw_stamp stamp,
			       enum tw_private_kind kind)
{
	size_t start = tw_encode_begin(out, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER);
	tw_buffer_le(out, TW_ID_PRIVATE, 8);
	tw_buffer_le(out, 0, 8); // PERF_SAMPLE_IP
	encode_sample_id(out, stamp);
	tw_buffer_le(out, 0, 4);
	struct tw_private_header header = { TW_PRIVATE_MAGIC, TW_FORMAT_VERSION, kind, 0 };
	tw_buffer_add(out, &header, sizeof(header));
	return start;
}

void tw_encode_end_private(struct tw_buffer *out, size_t start)
{
	size_t raw = start + RAW_SIZE_AT + 4;
	patch(out, raw + offsetof(struct tw_private_header, len),
	      out->len - raw - sizeof(struct tw_private_header), 4);
	tw_buffer_align(out, 8);
	patch(out, start + RAW_SIZE_AT, out->len - raw, 4);
	tw_encode_end(out, start);
}

// Returns the padded length.
static size_t encode_padded(struct tw_buffer *out, const char *text, size_t alignment)
{
	static const char zeros[TW_PERF_NAME_ALIGN];
	size_t len = strnlen(text, PATH_MAX - 1);
	size_t padding = alignment - len % alignment;
	tw_buffer_add(out, text, len);
	tw_buffer_add(out, zeros, padding);
	return len + padding;
}

void tw_encode_name(struct tw_buffer *out, const char *name)
{
	encode_padded(out, name, 8);
}

void tw_encode_build_id(struct tw_buffer *table, uint16_t cpumode, const char *name,
			struct tw_build_id id)
{
	size_t start = tw_encode_begin(table, 0, cpumode | TW_PERF_MISC_BUILD_ID_SIZE);
	tw_buffer_le(table, UINT32_MAX, 4); // pid -1: the host, not a guest
	tw_buffer_add(table, id.bytes, sizeof(id.bytes));
	tw_buffer_le(table, id.len, 4);
	encode_padded(table, name, TW_PERF_NAME_ALIGN);
	tw_encode_end(table, start);
}

static enum tw_event_id first_event(const struct tw_setup *setup)
{
	return !tw_source_caps(setup->source)->has_branches ? TW_ID_SIDEBAND : TW_ID_TRACE;
}

static uint32_t end_of_events(const struct tw_setup *setup)
{
	_Static_assert(TW_FIRST_SAMPLED_ID == TW_ID_PRIVATE + 1, "the ids have no holes");
	return TW_FIRST_SAMPLED_ID + setup->sampling.count;
}

// perf refuses a tracepoint without its layout, and another PMU's type could be taken for PT's. So
// those pass as dummy events, known by their names.
static void describe_sampled(const struct tw_sampled_event *event, struct perf_event_attr *attr)
{
	bool generic = event->type <= PERF_TYPE_RAW && event->type != PERF_TYPE_TRACEPOINT;
	attr->type = generic ? event->type : PERF_TYPE_SOFTWARE;
	attr->config = generic ? event->config : PERF_COUNT_SW_DUMMY;
	attr->sample_period = event->period;
	attr->sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_PERIOD | PERF_SAMPLE_WEIGHT;
}

static uint64_t pt_config(const struct tw_pt_setup *pt)
{
	return 1 << TW_CONFIG_PT | 1 << TW_CONFIG_BRANCH | pt->cyc << TW_CONFIG_CYC |
	       pt->mtc << TW_CONFIG_MTC | pt->tsc << TW_CONFIG_TSC |
	       pt->noretcomp << TW_CONFIG_NORETCOMP |
	       (pt->mtc_period & 15) << TW_CONFIG_MTC_PERIOD |
	       (pt->cyc_threshold & 15) << TW_CONFIG_CYC_THRESHOLD |
	       (pt->psb_period & 15) << TW_CONFIG_PSB_PERIOD;
}

static void encode_attr(struct tw_buffer *out, const struct tw_setup *setup, uint32_t event)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = ATTR_SIZE,
		.sample_period = 1,
		.sample_type = SAMPLE_TYPE,
		.sample_id_all = 1,
		.exclude_kernel = !setup->pt.kernel,
		.exclude_hv = 1,
	};
	if (event == TW_ID_TRACE) {
		attr.type = PT_PMU_TYPE;
		attr.config = pt_config(&setup->pt);
	} else if (event == TW_ID_SIDEBAND) {
		attr.config = PERF_COUNT_SW_DUMMY;
		attr.mmap = attr.mmap2 = attr.build_id = 1;
		attr.comm = attr.comm_exec = attr.task = attr.context_switch = 1;
		attr.text_poke = attr.ksymbol = setup->pt.kernel;
	} else if (event >= TW_FIRST_SAMPLED_ID) {
		describe_sampled(&setup->sampling.events[event - TW_FIRST_SAMPLED_ID], &attr);
	} else {
		attr.config = PERF_COUNT_SW_BPF_OUTPUT;
		attr.sample_type |= PERF_SAMPLE_RAW;
	}
	tw_buffer_add(out, &attr, ATTR_SIZE);
}

static void encode_pt_info(struct tw_buffer *out, const struct tw_setup *setup)
{
	const uint64_t info[TW_INFO_WORDS] = {
		[TW_INFO_PMU_TYPE] = PT_PMU_TYPE,
		[TW_INFO_TIME_SHIFT] = setup->conv.shift,
		[TW_INFO_TIME_MULT] = setup->conv.mult,
		[TW_INFO_TIME_ZERO] = setup->conv.zero,
		[TW_INFO_HAS_TIME_ZERO] = setup->conv.mult != 0,
		[TW_INFO_TSC_BIT] = 1 << TW_CONFIG_TSC,
		[TW_INFO_NORETCOMP_BIT] = 1 << TW_CONFIG_NORETCOMP,
		[TW_INFO_SNAPSHOT_MODE] = setup->buffer_bytes != 0,
		[TW_INFO_MTC_BIT] = 1 << TW_CONFIG_MTC,
		[TW_INFO_MTC_PERIOD_BITS] = 15 << TW_CONFIG_MTC_PERIOD,
		[TW_INFO_TSC_RATIO_N] = setup->pt.tsc_ratio_n,
		[TW_INFO_TSC_RATIO_D] = setup->pt.tsc_ratio_d,
		[TW_INFO_CYC_BIT] = 1 << TW_CONFIG_CYC,
		[TW_INFO_NONTURBO_RATIO] = setup->pt.nonturbo_ratio,
	};
	size_t start = tw_encode_begin(out, TW_PERF_AUXTRACE_INFO, 0);
	tw_buffer_le(out, TW_PERF_INTEL_PT, 8);
	tw_buffer_add(out, info, sizeof(info));
	tw_encode_end(out, start);
}

struct tw_perf_header tw_encode_header(struct tw_buffer *out, const struct tw_setup *setup)
{
	size_t count = end_of_events(setup) - first_event(setup);
	struct tw_perf_header header = {
		.size = sizeof(header),
		.attr_size = ATTR_SIZE + sizeof(struct tw_perf_section),
		.attrs.offset = sizeof(header) + count * sizeof(uint64_t),
	};
	memcpy(header.magic, TW_PERF_MAGIC, sizeof(header.magic));
	header.attrs.size = count * header.attr_size;
	header.data.offset = header.attrs.offset + header.attrs.size;
	tw_buffer_add(out, &header, sizeof(header));
	for (size_t i = 0; i < count; i++)
		tw_buffer_le(out, first_event(setup) + i, 8);
	for (size_t i = 0; i < count; i++) {
		encode_attr(out, setup, first_event(setup) + i);
		struct tw_perf_section ids = { sizeof(header) + i * 8, 8 };
		tw_buffer_add(out, &ids, sizeof(ids));
	}
	if (tw_source_caps(setup->source)->has_branches)
		encode_pt_info(out, setup);
	size_t start = tw_encode_begin_private(out, (struct tw_stamp){ 0 }, TW_PRIVATE_SETUP);
	tw_setup_encode(out, setup);
	tw_encode_end_private(out, start);
	if (setup->sampling.count) {
		start = tw_encode_begin_private(out, (struct tw_stamp){ 0 }, TW_PRIVATE_SAMPLING);
		tw_sampling_encode(out, &setup->sampling);
		tw_encode_end_private(out, start);
	}
	return header;
}

static void encode_string(struct tw_buffer *out, const char *text)
{
	size_t at = out->len;
	tw_buffer_le(out, 0, 4);
	patch(out, at, encode_padded(out, text, TW_PERF_NAME_ALIGN), 4);
}

static void encode_event_names(struct tw_buffer *out, const struct tw_setup *setup)
{
	const char *const names[] = {
		[TW_ID_TRACE] = setup->pt.kernel ? "intel_pt//" : "intel_pt//u",
		[TW_ID_SIDEBAND] = "dummy:u",
		[TW_ID_PRIVATE] = "tickwise",
	};
	tw_buffer_le(out, end_of_events(setup) - first_event(setup), 4);
	tw_buffer_le(out, ATTR_SIZE, 4);
	for (uint32_t event = first_event(setup); event < end_of_events(setup); event++) {
		encode_attr(out, setup, event);
		tw_buffer_le(out, 1, 4); // the number of its ids
		encode_string(out,
			      event < TW_COUNT(names)
				      ? names[event]
				      : setup->sampling.events[event - TW_FIRST_SAMPLED_ID].name);
		tw_buffer_le(out, event, 8);
	}
}

static void encode_feature(struct tw_buffer *out, enum tw_perf_feature feature,
			   const struct tw_setup *setup, const struct tw_buffer *build_ids)
{
	char cpu[40];
	switch (feature) {
	case TW_FEATURE_BUILD_ID:
		tw_buffer_add(out, build_ids->data, build_ids->len);
		out->failed |= build_ids->failed;
		break;
	case TW_FEATURE_ARCH:
		encode_string(out, "x86_64");
		break;
	case TW_FEATURE_CPUID:
		snprintf(cpu, sizeof(cpu), "GenuineIntel,%u,%u,%u", setup->pt.family,
			 setup->pt.model, setup->pt.stepping);
		encode_string(out, cpu);
		break;
	case TW_FEATURE_EVENT_DESC:
		encode_event_names(out, setup);
		break;
	default:
		// perf shows branch targets only if there is an AUXTRACE index, even an empty one.
		tw_buffer_le(out, 0, 8);
	}
}

void tw_encode_features(struct tw_buffer *out, const struct tw_setup *setup,
			const struct tw_buffer *build_ids, uint64_t data_end,
			struct tw_perf_header *header)
{
	uint64_t features = 1 << TW_FEATURE_BUILD_ID | 1 << TW_FEATURE_ARCH |
			    (setup->pt.family != 0) << TW_FEATURE_CPUID |
			    1 << TW_FEATURE_EVENT_DESC |
			    (tw_source_caps(setup->source)->has_branches) << TW_FEATURE_AUXTRACE;
	header->features[0] = features;
	header->data.size = data_end - header->data.offset;
	size_t start = out->len, entry = start;
	for (int i = 0; i < 2 * __builtin_popcountll(features); i++)
		tw_buffer_le(out, 0, 8);
	for (; features; features &= features - 1, entry += sizeof(struct tw_perf_section)) {
		size_t table = out->len;
		encode_feature(out, __builtin_ctzll(features), setup, build_ids);
		patch(out, entry, data_end + table - start, 8);
		patch(out, entry + 8, out->len - table, 8);
	}
}

void tw_encode_omission(struct tw_buffer *out, struct tw_omission omission)
{
	size_t start = tw_encode_begin_private(out, (struct tw_stamp){ 0 }, TW_PRIVATE_OMISSION);
	tw_omission_encode(out, &omission);
	tw_encode_end_private(out, start);
}
