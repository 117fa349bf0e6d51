/* fields.h: names the members of a row, for code that treats all rows alike.
 *
 * Rows are the structs of the public header. This folder fills them in, `output/` prints them as
 * CSV and JSON, and the library hands them out, so all of those agree. */
#pragma once

#include "decoder/timeline/timeline.h"
#include "include/tickwise/reader.h"

enum tw_field_type {
	TW_FIELD_SMALL,    // uint32_t, below 2^31
	TW_FIELD_ID,       // uint32_t
	TW_FIELD_COUNT,    // int64_t, or TICKWISE_UNKNOWN
	TW_FIELD_EVENT,    // the same, at `event` in an array that the member points to
	TW_FIELD_TIME,     // likewise int64_t
	TW_FIELD_ADDRESS,  // uint64_t, or TICKWISE_NO_ADDRESS
	TW_FIELD_REGISTER, // a pointer to uint64_t, or null
	TW_FIELD_BOOL,     // uint64_t
	TW_FIELD_TEXT,     // a pointer to text that stays unchanged at its address, or null
};

struct tw_field {
	const char *name;
	enum tw_field_type type;
	uint16_t offset, event;
};

#define TW_FIELD_AS(name, row, member, type) \
	{ \
		name, TW_FIELD_##type, offsetof(struct row, member), 0 \
	}
#define TW_FIELD(row, member, type) TW_FIELD_AS(#member, row, member, type)

#define TW_ROW_BATCH 128 // so many rows stay in the first-level cache
#define TW_MAX_FIELDS (24 + TW_MAX_SAMPLED)

// In the order of CSV.
struct tw_fields {
	struct tw_field items[TW_MAX_FIELDS];
	size_t len;
};

void tw_fields_add(struct tw_fields *fields, const struct tw_field *more, size_t count);
// Adds one for each --event. `offset` is that of the row's `events`.
void tw_fields_add_events(struct tw_fields *fields, const struct tw_timeline *timeline,
			  size_t offset);

static inline const char *tw_field_text(const struct tw_field *field, const void *row)
{
	return *(const char *const *)((const char *)row + field->offset);
}

// The value of any field but a text. False if it is unknown. `type` is the field's, which a loop
// can make a constant.
static inline bool tw_field_number(const struct tw_field *field, enum tw_field_type type,
				   const void *row, uint64_t *out)
{
	const void *member = (const char *)row + field->offset;
	switch (type) {
	case TW_FIELD_SMALL:
	case TW_FIELD_ID:
		*out = *(const uint32_t *)member;
		return true;
	case TW_FIELD_REGISTER: {
		const uint64_t *value = *(const uint64_t *const *)member;
		*out = value ? *value : 0;
		return value;
	}
	case TW_FIELD_EVENT:
		*out = (*(const int64_t *const *)member)[field->event];
		break;
	default:
		*out = *(const uint64_t *)member;
	}
	_Static_assert((uint64_t)TICKWISE_UNKNOWN == TICKWISE_NO_ADDRESS, "one test serves both");
	return *out != TICKWISE_NO_ADDRESS;
}

static inline int64_t tw_if_known(bool known, int64_t value)
{
	return known ? value : TICKWISE_UNKNOWN;
}

// The fields `function`, `image` and `address`.
struct tw_function_fields {
	const char *name, *image;
	uint64_t address;
};

struct tw_function_fields tw_function_fields_of(struct tw_timeline *timeline, uint32_t function);

// Whether rows have the field `instructions`.
bool tw_counts_instructions(const struct tw_timeline *timeline);

// The field `page_faults`, and then one for each --event.
struct tw_event_fields {
	int64_t counts[TW_MAX_SAMPLED];
};

struct tw_event_fields tw_event_fields_of(const struct tw_timeline *timeline,
					  const struct tw_event_counts *counts);
