#include "recording/reader/events.h"

// Not in the headers of Linux 6.1.
#define BRANCH_COUNTERS (1u << 19)

bool tw_attrs_add(struct tw_perf_attrs *events, struct tw_raw_record *attr, struct tw_error *err)
{
	struct perf_event_attr known = { 0 };
	tw_cursor_read(&attr->body, &known, TW_MIN(attr->body.len, sizeof(known)));
	while (tw_cursor_left(&attr->payload) >= 8)
		if (!tw_map_set(&events->attr_of_id, tw_cursor_le(&attr->payload, 8),
				events->attrs.len))
			return tw_fail_memory(err);
	return tw_vec_push(&events->attrs, known) || tw_fail_memory(err);
}

void tw_attrs_free(struct tw_perf_attrs *events)
{
	tw_vec_free(&events->attrs);
	tw_map_free(&events->attr_of_id);
}

// Events may differ in layout only under PERF_SAMPLE_IDENTIFIER, which is the first word of a
// sample and the last of any other record.
static const struct perf_event_attr *attr_of(const struct tw_perf_attrs *events,
					     const struct tw_raw_record *record)
{
	const struct perf_event_attr *first = &events->attrs.items[0];
	struct tw_cursor body = record->body;
	if (!(first->sample_type & PERF_SAMPLE_IDENTIFIER) || body.len < 8)
		return first;
	if (record->type != PERF_RECORD_SAMPLE)
		body.pos = body.len - 8;
	const uint64_t *index = tw_map_find(&events->attr_of_id, tw_cursor_le(&body, 8));
	return index ? &events->attrs.items[*index] : first;
}

static void skip_words(struct tw_cursor *body, uint64_t count, uint64_t words_each)
{
	tw_cursor_take(body, count > UINT16_MAX ? UINT64_MAX : count * words_each * 8);
}

// Skips one word for each of `fields` that is present.
static void skip_fields(struct tw_cursor *body, uint64_t present, uint64_t fields)
{
	skip_words(body, __builtin_popcountll(present & fields), 1);
}

static void read_sample_id(struct tw_cursor *body, uint64_t type, struct tw_perf_sample *sample)
{
	if (type & PERF_SAMPLE_TID) {
		sample->pid = tw_cursor_le(body, 4);
		sample->tid = tw_cursor_le(body, 4);
	}
	uint64_t time = type & PERF_SAMPLE_TIME ? tw_cursor_le(body, 8) : 0;
	sample->time = time == UINT64_MAX ? 0 : time;
	skip_fields(body, type, PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID);
	if (type & PERF_SAMPLE_CPU)
		sample->cpu = (uint32_t)tw_cursor_le(body, 8);
}

static void skip_counters(struct tw_cursor *body, uint64_t format)
{
	uint64_t count = format & PERF_FORMAT_GROUP ? tw_cursor_le(body, 8) : 1;
	skip_fields(body, format, PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING);
	skip_words(body, count,
		   1 + __builtin_popcountll(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST)));
}

static void skip_registers(struct tw_cursor *body, uint64_t mask)
{
	if (tw_cursor_le(body, 8) != PERF_SAMPLE_REGS_ABI_NONE)
		skip_fields(body, mask, UINT64_MAX);
}

static struct tw_cursor take_sized(struct tw_cursor *body, size_t width)
{
	return tw_cursor_slice(body, tw_cursor_le(body, width));
}

// The order of these fields is that of perf_event_open(2), and not that of their bits.
static void skip_to_trace(struct tw_cursor *body, const struct perf_event_attr *attr)
{
	uint64_t type = attr->sample_type;
	if (type & PERF_SAMPLE_BRANCH_STACK) {
		uint64_t count = tw_cursor_le(body, 8);
		skip_fields(body, attr->branch_sample_type, PERF_SAMPLE_BRANCH_HW_INDEX);
		skip_words(body, count, attr->branch_sample_type & BRANCH_COUNTERS ? 4 : 3);
	}
	if (type & PERF_SAMPLE_REGS_USER)
		skip_registers(body, attr->sample_regs_user);
	if (type & PERF_SAMPLE_STACK_USER && take_sized(body, 8).len)
		skip_words(body, 1, 1);
	skip_fields(body, type,
		    PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION);
	if (type & PERF_SAMPLE_REGS_INTR)
		skip_registers(body, attr->sample_regs_intr);
	skip_fields(body, type,
		    PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP | PERF_SAMPLE_DATA_PAGE_SIZE |
			    PERF_SAMPLE_CODE_PAGE_SIZE);
}

static void read_sample(struct tw_cursor *body, const struct perf_event_attr *attr,
			struct tw_perf_sample *sample)
{
	uint64_t type = attr->sample_type;
	skip_fields(body, type, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP);
	read_sample_id(body, type, sample);
	bool ours = attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_BPF_OUTPUT;
	if (!ours && !(type & PERF_SAMPLE_AUX))
		return;
	skip_fields(body, type, PERF_SAMPLE_PERIOD);
	if (type & PERF_SAMPLE_READ)
		skip_counters(body, attr->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN)
		skip_words(body, tw_cursor_le(body, 8), 1);
	struct tw_cursor raw = type & PERF_SAMPLE_RAW ? take_sized(body, 4) : sample->raw;
	if (ours)
		sample->raw = raw;
	if (type & PERF_SAMPLE_AUX) {
		skip_to_trace(body, attr);
		sample->trace = take_sized(body, 8);
	}
}

static void read_trailer(struct tw_cursor *body, uint64_t type, struct tw_perf_sample *sample)
{
	type &= PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
		PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
	size_t len = 8 * (size_t)__builtin_popcountll(type);
	body->overrun |= len > body->len;
	if (body->overrun || !len)
		return;
	body->len -= len;
	struct tw_cursor trailer = tw_cursor_over(body->data + body->len, len);
	read_sample_id(&trailer, type, sample);
}

struct tw_perf_sample tw_attrs_read_sample(const struct tw_perf_attrs *events,
					   struct tw_raw_record *record)
{
	struct tw_perf_sample sample = {
		.pid = -1, .tid = -1, .cpu = -1, .transient = record->transient
	};
	if (!events->attrs.len)
		return sample;
	const struct perf_event_attr *attr = attr_of(events, record);
	if (record->type == PERF_RECORD_SAMPLE)
		read_sample(&record->body, attr, &sample);
	else if (attr->sample_id_all)
		read_trailer(&record->body, attr->sample_type, &sample);
	return sample;
}
