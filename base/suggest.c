#include "base/suggest.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/vec.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_COMPARED = 128 };

// Edits between two words, ignoring case; swapping two neighbours is one edit.
static size_t edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
	uint8_t rows[3][LONGEST_COMPARED + 1] = { 0 };
	for (size_t j = 0; j <= b_len; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_len; i++) {
		uint8_t *row = rows[i % 3];
		const uint8_t *above = rows[(i + 2) % 3], *twice_above = rows[(i + 1) % 3];
		row[0] = i;
		for (size_t j = 1; j <= b_len; j++) {
			bool same = tolower((unsigned char)a[i - 1]) ==
				    tolower((unsigned char)b[j - 1]);
			int best = TW_MIN(TW_MIN(above[j], row[j - 1]) + 1, above[j - 1] + !same);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = TW_MIN(best, twice_above[j - 2] + 1);
			row[j] = best;
		}
	}
	return rows[a_len % 3][b_len];
}

// SIZE_MAX if it is not near.
static size_t distance_to(const char *typed, const char *name, size_t len)
{
	size_t typed_len = strlen(typed);
	size_t allowed = 1 + typed_len / 5;
	if (len > LONGEST_COMPARED || typed_len > LONGEST_COMPARED || len > typed_len + allowed ||
	    typed_len > len + allowed)
		return SIZE_MAX;
	size_t distance = edit_distance(typed, typed_len, name, len);
	return distance <= allowed ? distance : SIZE_MAX;
}

static size_t nearness(const char *typed, const char *candidate)
{
	// People leave out parameters, template arguments and namespaces.
	size_t end = strcspn(candidate, "(<");
	const char *colon = memrchr(candidate, ':', end);
	size_t start = colon ? colon + 1 - candidate : 0;
	size_t whole = distance_to(typed, candidate, end);
	size_t last = start ? distance_to(typed, candidate + start, end - start) : SIZE_MAX;
	size_t distance = TW_MIN(whole, last);
	if (distance == SIZE_MAX && strlen(typed) >= 3 && strcasestr(candidate, typed))
		return LONGEST_COMPARED + strlen(candidate);
	return distance;
}

void tw_suggest(struct tw_suggestions *suggestions, const char *candidate)
{
	size_t distance = nearness(suggestions->typed, candidate);
	if (distance == SIZE_MAX)
		return;
	size_t at = 0;
	for (; at < suggestions->count; at++) {
		int order = TW_COMPARE(distance, suggestions->distances[at]);
		order = order ? order : strcmp(candidate, suggestions->names[at]);
		if (!order)
			return;
		if (order < 0)
			break;
	}
	if (at == TW_COUNT(suggestions->names))
		return;
	suggestions->count = TW_MIN(suggestions->count + 1, TW_COUNT(suggestions->names));
	for (size_t i = suggestions->count - 1; i > at; i--) {
		suggestions->names[i] = suggestions->names[i - 1];
		suggestions->distances[i] = suggestions->distances[i - 1];
	}
	suggestions->names[at] = candidate;
	suggestions->distances[at] = distance;
}

void tw_suggestions_offer(const struct tw_suggestions *suggestions, const char *prefix,
			  struct tw_error *err)
{
	tw_cleanup(tw_buffer_free) struct tw_buffer list = { 0 };
	for (size_t i = 0; i < suggestions->count; i++) {
		const char *joint = !i ? "" : i + 1 < suggestions->count ? ", " : " or ";
		tw_buffer_format(&list, "%s%s%.200s", joint, prefix, suggestions->names[i]);
	}
	if (list.len && !list.failed)
		tw_error_remedy(err, "did you mean %s?", (const char *)list.data);
}
