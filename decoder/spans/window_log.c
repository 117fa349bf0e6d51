/* window_log.c: turns each span into small numbers, mostly differences, and stores those by column.
 *
 * In a group of spans, each column has the width of its largest number, so neither packing nor
 * unpacking branches on a value. All arithmetic wraps around, so any bytes survive the trip. */
#include "decoder/spans/window_log.h"

#include "base/cleanup.h"
#include "base/table.h"

#include <string.h>

enum span_column {
	ID,
	START,
	DURATION,
	BELOW, // how far the bounds are from the duration
	ABOVE,
	CHILDREN,
	RECURSION,
	GAP_TIME,
	FIRST_INSTRUCTION,
	INSTRUCTIONS,
	CHILD_INSTRUCTIONS,
	CALL_SITE,
	FUNCTION,
	DEPTH,
	FLAGS,
	COLUMNS,
};

_Static_assert(sizeof(struct tw_span) == 112, "each field of a span needs its column");

enum {
	GROUP = 32,
	// A number is always loaded and stored as 8 bytes, which may overlap the next ones.
	MAX_COLUMN_BYTES = 1 + GROUP * sizeof(uint64_t),
	BLOCK_BYTES = 4 * TW_HUGE_PAGE,
};

typedef uint64_t group_columns[COLUMNS][GROUP];

static void take_apart(const struct tw_span *span, const struct tw_span *previous,
		       group_columns columns, size_t row)
{
	uint64_t duration = (uint64_t)span->end - span->start;
	columns[ID][row] = span->id - previous->id - 1;
	columns[START][row] = (uint64_t)span->start - previous->start;
	columns[DURATION][row] = duration;
	columns[BELOW][row] = duration - span->duration_min;
	columns[ABOVE][row] = span->duration_max - duration;
	columns[CHILDREN][row] = duration - span->self;
	columns[RECURSION][row] = duration - span->unique;
	columns[GAP_TIME][row] = span->gap_time;
	columns[FIRST_INSTRUCTION][row] = span->first_instruction - previous->first_instruction;
	columns[INSTRUCTIONS][row] = span->instructions;
	columns[CHILD_INSTRUCTIONS][row] = span->instructions - span->self_instructions;
	columns[CALL_SITE][row] = span->call_site;
	columns[FUNCTION][row] = span->function;
	columns[DEPTH][row] = previous->depth + 1 - span->depth;
	columns[FLAGS][row] = span->flags;
}

static void put_together(struct tw_span *span, const struct tw_span *previous,
			 group_columns columns, size_t row)
{
	uint64_t duration = columns[DURATION][row];
	span->id = previous->id + 1 + columns[ID][row];
	span->start = previous->start + columns[START][row];
	span->end = span->start + duration;
	span->duration_min = duration - columns[BELOW][row];
	span->duration_max = duration + columns[ABOVE][row];
	span->self = duration - columns[CHILDREN][row];
	span->unique = duration - columns[RECURSION][row];
	span->gap_time = columns[GAP_TIME][row];
	span->first_instruction = previous->first_instruction + columns[FIRST_INSTRUCTION][row];
	span->instructions = columns[INSTRUCTIONS][row];
	span->self_instructions = span->instructions - columns[CHILD_INSTRUCTIONS][row];
	span->call_site = columns[CALL_SITE][row];
	span->function = columns[FUNCTION][row];
	span->depth = previous->depth + 1 - columns[DEPTH][row];
	span->flags = columns[FLAGS][row];
}

static uint8_t *pack_column(uint8_t *out, const uint64_t numbers[GROUP])
{
	uint64_t bits = 0;
#pragma GCC unroll GROUP
	for (size_t i = 0; i < GROUP; i++)
		bits |= numbers[i];
	size_t width = *out++ = bits ? 8 - __builtin_clzll(bits) / 8 : 0;
	if (width) {
#pragma GCC unroll GROUP
		for (size_t i = 0; i < GROUP; i++, out += width)
			memcpy(out, &numbers[i], sizeof(numbers[i]));
	}
	return out;
}

static const uint8_t *unpack_column(const uint8_t *in, uint64_t numbers[GROUP])
{
	size_t width = *in++;
	uint64_t mask = width ? UINT64_MAX >> (64 - 8 * width) : 0;
#pragma GCC unroll GROUP
	for (size_t i = 0; i < GROUP; i++, in += width) {
		uint64_t number;
		memcpy(&number, in, sizeof(number));
		numbers[i] = number & mask;
	}
	return in;
}

static const struct tw_span before_window;

static uint8_t *pack(uint8_t *out, const struct tw_span *spans, size_t len)
{
	group_columns columns = { 0 };
	const struct tw_span *previous = &before_window;
	for (size_t first = 0; first < len; first += GROUP) {
		for (size_t row = 0; row < TW_MIN(len - first, GROUP); row++) {
			take_apart(&spans[first + row], previous, columns, row);
			previous = &spans[first + row];
		}
		for (size_t column = 0; column < COLUMNS; column++)
			out = pack_column(out, columns[column]);
	}
	return out;
}

static void unpack(const uint8_t *in, struct tw_span *out, size_t len)
{
	group_columns columns;
	const struct tw_span *previous = &before_window;
	for (size_t first = 0; first < len; first += GROUP) {
		for (size_t column = 0; column < COLUMNS; column++)
			in = unpack_column(in, columns[column]);
		for (size_t row = 0; row < TW_MIN(len - first, GROUP); row++) {
			put_together(out, previous, columns, row);
			previous = out++;
		}
	}
}

static bool make_room(struct tw_window_log *log, size_t limit, size_t bytes)
{
	if (log->blocks.len && bytes <= BLOCK_BYTES - log->used)
		return true;
	if (bytes > BLOCK_BYTES || log->blocks.len >= limit / BLOCK_BYTES)
		return false;
	uint8_t *block = tw_table_alloc(BLOCK_BYTES);
	if (!block || !tw_vec_push(&log->blocks, block)) {
		free(block);
		return false;
	}
	log->used = 0;
	return true;
}

bool tw_window_log_add(struct tw_window_log *log, size_t limit, const struct tw_span *spans,
		       size_t len, double cycles_per_ns)
{
	if (!make_room(log, limit, (len / GROUP + 1) * COLUMNS * MAX_COLUMN_BYTES))
		return false;
	uint8_t *block = *tw_vec_last(&log->blocks);
	struct tw_logged_window window = { log->blocks.len - 1, log->used, len, cycles_per_ns };
	log->used = pack(block + log->used, spans, len) - block;
	return tw_vec_push(&log->windows, window);
}

const struct tw_logged_window *tw_window_log_take(struct tw_window_log *log, struct tw_span *out)
{
	const struct tw_logged_window *window = &log->windows.items[log->taken++];
	uint8_t **block = &log->blocks.items[window->block];
	unpack(*block + window->offset, out, window->spans);
	if (!tw_window_log_has_more(log) || window[1].block != window->block)
		free(tw_take(*block));
	return window;
}

void tw_window_log_free(struct tw_window_log *log)
{
	tw_vec_each(block, &log->blocks)
		free(*block);
	tw_vec_free(&log->blocks);
	tw_vec_free(&log->windows);
	log->taken = 0;
}
