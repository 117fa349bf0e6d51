#include "output/commands/annotate.h"

#include "analysis/code/listing.h"
#include "analysis/code/source_location.h"
#include "base/buffer.h"
#include "base/cleanup.h"
#include "decoder/timeline/losses.h"
#include "image/symbols/demangle.h"
#include "output/commands/source_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

enum { MAX_UNEXECUTED_SHOWN = 3, MAX_TARGETS_SHOWN = 8 };

struct annotation {
	const struct tw_query *query;
	const struct tw_annotate_options *options;
	struct tw_disassembler disassembler;
	struct tw_sources sources;
	tw_listings listings;
	struct tw_table *table;
	struct tw_buffer text; // scratch
	bool any_stall;
	unsigned losses; // if there are any, the counts are lower bounds
};

// One instruction, as it is being written.
struct annotate_row {
	const struct tw_listing *listing;
	const struct tw_listed_insn *entry;
	const struct tw_basic_block *block;
	struct tw_disassembled insn;
	struct tw_source_location where;
};

static void free_annotation(struct annotation *annotation)
{
	tw_table_destroy(&annotation->table);
	tw_disassembler_close(&annotation->disassembler);
	tw_sources_free(&annotation->sources);
	tw_listings_free(&annotation->listings);
	tw_buffer_free(&annotation->text);
}

// Empties the scratch text, and returns what it held, or null.
static const char *take_text(struct annotation *annotation)
{
	struct tw_buffer *text = &annotation->text;
	const char *held = text->len && !text->failed ? (const char *)text->data : NULL;
	text->len = 0;
	return held;
}

// The counts, the address and the instruction take the rest of a row.
static void add_name(struct annotation *annotation, const char *name)
{
	enum { REST_OF_ROW = 56 };
	const struct tw_display *display = &annotation->query->display;
	size_t room =
		display->width ? display->width - TW_MIN(display->width, REST_OF_ROW) : SIZE_MAX;
	tw_buffer_format(&annotation->text, "%s", tw_short_name_within(display->names, name, room));
}

// As "name+0x12", or "+0x12" inside the function that is listed.
static void add_place(struct annotation *annotation, const struct tw_listing *from,
		      struct tw_image *image, uint64_t address)
{
	struct tw_buffer *text = &annotation->text;
	uint32_t index = image ? tw_image_symbol_at(image, address) : TW_NO_SYMBOL;
	if (index == TW_NO_SYMBOL) {
		tw_buffer_format(text, "0x%" PRIx64, address);
		return;
	}
	uint64_t offset = address - tw_image_symbols(image, NULL)[index].address;
	if (!offset || !from || image != from->image || index != from->symbol)
		add_name(annotation, tw_image_symbol_name(image, index));
	if (offset)
		tw_buffer_format(text, "+0x%" PRIx64, offset);
}

static const char *instruction_text(struct annotation *annotation, const struct annotate_row *row)
{
	struct tw_buffer *text = &annotation->text;
	struct tw_image *image = row->listing->image;
	tw_buffer_format(text, "%s", row->insn.text);
	const char *loaded =
		row->insn.slot ? tw_image_function_in_slot(image, row->insn.slot) : NULL;
	if (row->entry->insn.target) {
		tw_buffer_format(text, " <");
		add_place(annotation, row->listing, image, row->entry->insn.target);
		tw_buffer_format(text, ">");
	} else if (loaded) {
		tw_cleanup(tw_free) char *plain = tw_demangle(loaded, strlen(loaded));
		tw_buffer_format(text, " <");
		add_name(annotation, plain ? plain : loaded);
		tw_buffer_format(text, ">");
	}
	return take_text(annotation);
}

static void time_if(struct tw_table *table, bool known, double time)
{
	if (tw_table_known(table, known))
		tw_table_time(table, tw_time_round(time));
}

static const char *targets_text(struct annotation *annotation, const struct annotate_row *row)
{
	for (size_t i = 0; i < row->entry->targets; i++) {
		const struct tw_indirect_target *target =
			&row->listing->targets.items[row->entry->first_target + i];
		tw_buffer_format(&annotation->text, "%s", i ? "|" : "");
		add_place(annotation, NULL, target->image, target->address);
		tw_buffer_format(&annotation->text, "=%" PRIu64, target->count);
	}
	return take_text(annotation);
}

static const struct tw_column fields[] = {
	{ .field = "function" }, { .field = "image" },       { .field = "address" },
	{ .field = "block" },    { .field = "instruction" }, { .field = "file" },
	{ .field = "line" },     { .field = "inlined" },     { .field = "executions" },
	{ .field = "taken" },    { .field = "targets" },     { .field = "loads" },
	{ .field = "time" },     { .field = "time_min" },    { .field = "time_max" },
	{ .field = "unit" },     { .field = "cycles" },      { .field = "ipc" },
	{ .field = "stalls" },   { .field = "stall_time" },
};

static bool write_fields(struct annotation *annotation, const struct annotate_row *row,
			 struct tw_error *err)
{
	struct tw_table *table = annotation->table;
	const struct tw_listing *listing = row->listing;
	tw_table_name(table, tw_image_symbol_name(listing->image, listing->symbol));
	tw_table_name(table, tw_image_name(listing->image));
	tw_table_address(table, row->entry->address);
	tw_table_address(table, listing->insns.items[row->block->first].address);
	tw_table_text(table, instruction_text(annotation, row));
	tw_line_cells(table, row->where.line);
	tw_table_text(table, row->where.inlined);
	tw_table_count(table, row->entry->executions);
	if (tw_table_known(table, row->entry->insn.kind == TW_INSN_CONDITIONAL))
		tw_table_count(table, row->entry->taken);
	tw_table_text(table, targets_text(annotation, row));
	tw_table_count(table, row->insn.loads);

	const struct tw_code_cost *cost = &row->block->cost;
	bool first = row->entry->begins_block, has_cycles = first && listing->cost.cycles > 0;
	time_if(table, first, cost->time);
	time_if(table, first, cost->time_min);
	time_if(table, first, cost->time_max);
	tw_table_unit(table);
	tw_table_real(table, has_cycles ? cost->cycles : NAN, 1);
	tw_table_real(table, has_cycles ? row->block->ipc : NAN, 3);
	if (tw_table_known(table, has_cycles))
		tw_table_count(table, row->block->stalls);
	time_if(table, has_cycles, cost->stall_time);
	return tw_table_end_row(table, err);
}

static const struct tw_column titles[] = {
	{ .title = "share" },
	{ .title = "time" },
	{ .title = "cycles each" },
	{ .title = "IPC" },
	{ .title = "count" },
	{ .title = "taken" },
	{ NULL, "wait", TW_ALIGN_LEFT },
	{ .title = "address" },
	{ NULL, "code", TW_ALIGN_LEFT },
};

// A row that has only its last cell.
tw_printf(4) static bool write_remark(struct annotation *annotation, enum tw_style style,
				      struct tw_error *err, const char *format, ...)
{
	char text[1024];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	tw_table_style(annotation->table, style);
	for (size_t i = 1; i < TW_COUNT(titles); i++)
		tw_table_null(annotation->table);
	tw_table_text(annotation->table, text);
	return tw_table_end_row(annotation->table, err);
}

static bool write_source(struct annotation *annotation, struct tw_line line, struct tw_line *shown,
			 struct tw_error *err)
{
	if (!line.file ||
	    (shown->file && line.line == shown->line && strcmp(line.file, shown->file) == 0))
		return true;
	*shown = line;
	struct tw_source_text source = tw_source_text(&annotation->sources, line);
	return write_remark(annotation, TW_STYLE_BOLD, err, "%s:%u%s%s", basename(line.file),
			    line.line, *source.text ? "  " : "", source.text);
}

static bool write_targets(struct annotation *annotation, const struct annotate_row *row,
			  struct tw_error *err)
{
	size_t count = row->entry->targets;
	size_t shown = annotation->options->all ? count : TW_MIN(count, MAX_TARGETS_SHOWN);
	for (size_t i = 0; i < shown; i++) {
		const struct tw_indirect_target *target =
			&row->listing->targets.items[row->entry->first_target + i];
		add_place(annotation, row->listing, target->image, target->address);
		const char *place = take_text(annotation);
		if (!write_remark(
			    annotation, TW_STYLE_PLAIN, err, "    → %s ×%s", place ? place : "?",
			    tw_show_bound(tw_show_count(target->count), annotation->losses).text))
			return false;
	}
	return shown == count ||
	       write_remark(annotation, TW_STYLE_DIM, err, "    → %zu more", count - shown);
}

static bool write_text(struct annotation *annotation, const struct annotate_row *row,
		       struct tw_error *err)
{
	struct tw_table *table = annotation->table;
	const struct tw_listed_insn *entry = row->entry;
	bool first = entry->begins_block && entry->executions, stalled = row->block->stalled;
	annotation->any_stall |= stalled;
	tw_table_style(table, !entry->executions           ? TW_STYLE_DIM
			      : stalled && row->insn.loads ? TW_STYLE_BAD
							   : TW_STYLE_PLAIN);
	tw_table_percent(table, first ? row->block->share : NAN);
	time_if(table, first && annotation->query->unit == TW_UNIT_NS, row->block->cost.time);
	tw_table_real(table, first ? row->block->cycles_each : NAN, 1);
	tw_table_real(table, first ? row->block->ipc : NAN, 2);
	tw_table_count_at_least(table, entry->executions, annotation->losses);
	tw_table_percent(table, entry->taken_share);
	if (stalled && first)
		tw_table_format(table, "stall ×%s%s", tw_show_count(row->block->stalls).text,
				row->insn.loads ? ", load" : "");
	else
		tw_table_text(table, stalled && row->insn.loads ? "load" : NULL);
	tw_table_address(table, entry->address);
	tw_buffer_format(&annotation->text, "  ");
	tw_table_text(table, instruction_text(annotation, row));
	return tw_table_end_row(table, err) && write_targets(annotation, row, err);
}

static void write_heading(const struct annotation *annotation, const struct tw_listing *listing)
{
	const struct tw_query *query = annotation->query;
	const struct tw_code_cost *cost = &listing->cost;
	char times[128] = "";
	int len = query->unit != TW_UNIT_NS
			  ? 0
			  : snprintf(times, sizeof(times), " in %s",
				     tw_show_bound(
					     tw_show_time(tw_time_round(cost->time), query->unit),
					     annotation->losses)
					     .text);
	if (cost->cycles > 0)
		snprintf(times + len, sizeof(times) - (size_t)len, ", %.2f per cycle",
			 listing->ipc);
	tw_display_line(
		&query->display, TW_STYLE_BOLD, "%s%s%s (%s): %s instructions%s",
		listing->inlined_only ? query->filter.function : "",
		listing->inlined_only ? ", inlined in " : "",
		tw_short_name(query->display.names,
			      tw_image_symbol_name(listing->image, listing->symbol)),
		basename(tw_image_name(listing->image)),
		tw_show_bound(tw_show_count(listing->instructions), annotation->losses).text,
		times);
}

// How many instructions from this one on never ran, if there are enough to fold into one line.
static size_t unexecuted_from(const struct tw_listing *listing, size_t first)
{
	size_t end = first;
	while (end < listing->insns.len && listing->insns.items[end].executions == 0)
		end++;
	return end - first > MAX_UNEXECUTED_SHOWN ? end - first : 0;
}

static bool write_listing(struct annotation *annotation, const struct tw_listing *listing,
			  struct tw_error *err)
{
	bool text = tw_query_is_text(annotation->query), ok = true;
	struct tw_line shown = { 0 };
	tw_image_note_no_debug_info(listing->image);
	for (size_t i = 0; ok && i < listing->insns.len; i++) {
		size_t folded = text && !annotation->options->all ? unexecuted_from(listing, i) : 0;
		if (folded) {
			ok = write_remark(annotation, TW_STYLE_DIM, err, "  … %s instructions %s",
					  tw_show_count(folded).text,
					  annotation->losses ? "were not seen to run"
							     : "did not run");
			i += folded - 1;
			continue;
		}
		const struct tw_listed_insn *entry = &listing->insns.items[i];
		struct annotate_row row = { listing, entry, &listing->blocks.items[entry->block],
					    .where = tw_source_location_at(listing->image,
									   entry->address) };
		tw_disassemble(&annotation->disassembler, listing->image, entry->address,
			       &row.insn);
		ok = text ? write_source(annotation, row.where.user_line, &shown, err) &&
				     write_text(annotation, &row, err)
			  : write_fields(annotation, &row, err);
	}
	return ok;
}

static bool write_all_fields(struct annotation *annotation, struct tw_error *err)
{
	if (!tw_query_table(annotation->query, fields, TW_COUNT(fields), &annotation->table, err))
		return false;
	bool ok = true;
	tw_vec_each(listing, &annotation->listings)
		ok = ok && write_listing(annotation, listing, err);
	return tw_table_finish_after(annotation->table, ok, err);
}

static bool write_all_text(struct annotation *annotation, struct tw_error *err)
{
	const struct tw_query *query = annotation->query;
	const struct tw_display *display = &query->display;
	tw_vec_each(listing, &annotation->listings) {
		if (listing != annotation->listings.items)
			tw_display_line(display, TW_STYLE_PLAIN, "%s", "");
		write_heading(annotation, listing);
		tw_table_destroy(&annotation->table);
		if (!tw_query_table(query, titles, TW_COUNT(titles), &annotation->table, err) ||
		    !tw_table_finish_after(annotation->table,
					   write_listing(annotation, listing, err), err))
			return false;
	}
	if (query->unit == TW_UNIT_NS)
		tw_display_line(
			display, TW_STYLE_DIM,
			"Counts are %s. Times leave out callees, and are estimates: between two "
			"timestamps, each instruction gets an equal share.",
			annotation->losses ? "lower bounds" : "exact");
	if (annotation->any_stall)
		tw_display_line(
			display, TW_STYLE_DIM,
			"A stall lies in one of the marked blocks that run together. A load may "
			"have waited there, but the trace does not tell why.");
	return true;
}

bool tw_show_annotation(const struct tw_query *query, const struct tw_annotate_options *options,
			struct tw_error *err)
{
	const struct tw_recording *recording = tw_timeline_recording(query->timeline);
	tw_cleanup(free_annotation) struct annotation annotation = {
		.query = query,
		.options = options,
		.sources = { options->sources,
			     .recorded_ns = tw_recording_wall_ns(recording, recording->began) },
	};
	if (!tw_listings_build(query->timeline, &query->filter, &annotation.listings, err) ||
	    !tw_losses_find(query->timeline, &query->filter, &annotation.losses, err) ||
	    !tw_disassembler_open(options->syntax, &annotation.disassembler, err))
		return false;
	return (tw_query_is_text(query) ? write_all_text : write_all_fields)(&annotation, err);
}
