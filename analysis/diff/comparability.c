/* comparability.c: whether two recordings were measured alike. */
#include "analysis/diff/comparability.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "recording/format/probe.h"

#include <string.h>

// Which functions were chosen for probes. Two builds have other functions, so what tells of other
// choices is a name that is chosen in one and passed over in the other.
struct probes {
	bool light;
	struct tw_map images;              // addresses of the images that have any
	struct tw_map chosen, passed_over; // hashes of names, to the names
};

static void free_probes(struct probes *probes)
{
	tw_map_free(&probes->images);
	tw_map_free(&probes->chosen);
	tw_map_free(&probes->passed_over);
}

static bool add_name(struct tw_map *names, const struct tw_symbol *symbol)
{
	return symbol->unnamed ||
	       tw_map_set(names, tw_hash_bytes(symbol->name, strlen(symbol->name)),
			  (uintptr_t)symbol->name);
}

static struct tw_image *find_image(const struct tw_recording *recording, const char *name)
{
	tw_vec_each(object, &recording->objects)
		if (!(*object)->anonymous && !strcmp((*object)->name, name))
			return (*object)->load(*object);
	return NULL;
}

static bool add_table(const struct tw_recording *recording, struct tw_cursor *cursor,
		      uint32_t count, struct probes *probes)
{
	struct tw_image *image = find_image(recording, tw_cursor_string(cursor));
	for (; image && count && !cursor->overrun; count--) {
		uint64_t address = tw_cursor_le(cursor, sizeof(uint64_t));
		tw_cursor_take(cursor, sizeof(struct tw_probe_function) - sizeof(uint64_t));
		tw_cursor_string(cursor);
		uint32_t symbol = address ? tw_image_symbol_at(image, address) : TW_NO_SYMBOL,
			 symbols;
		if (symbol != TW_NO_SYMBOL &&
		    (!add_name(&probes->chosen, &tw_image_symbols(image, &symbols)[symbol]) ||
		     !tw_map_insert(&probes->images, (uintptr_t)image)))
			return false;
	}
	return true;
}

static bool add_passed_over(struct tw_image *image, struct probes *probes)
{
	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	for (const struct tw_symbol *symbol = symbols; count--; symbol++)
		if (symbol->kind == TW_SYMBOL_FUNCTION &&
		    !tw_map_find(&probes->chosen,
				 tw_hash_bytes(symbol->name, strlen(symbol->name))) &&
		    !add_name(&probes->passed_over, symbol))
			return false;
	return true;
}

static bool read_probes(const struct tw_recording *recording, struct probes *probes)
{
	tw_vec_each(blob, &recording->blobs) {
		struct tw_cursor cursor = tw_cursor_over(blob->data, blob->len);
		struct tw_probe_costs costs;
		struct tw_probe_table table;
		if (blob->kind != TW_BLOB_PROBE_SETUP)
			continue;
		if (tw_probe_read_part(&cursor, TW_PROBE_COSTS, &costs, sizeof(costs)))
			probes->light = costs.light;
		else if (tw_probe_read_part(&cursor, TW_PROBE_TABLE, &table, sizeof(table)) &&
			 !add_table(recording, &cursor, table.count, probes))
			return false;
	}
	tw_map_each(image, &probes->images)
		if (!add_passed_over((struct tw_image *)(uintptr_t)image->key, probes))
			return false;
	return true;
}

static const char *chosen_only_in(const struct probes *one, const struct probes *other)
{
	tw_map_each(name, &one->chosen)
		if (tw_map_find(&other->passed_over, name->key))
			return (const char *)(uintptr_t)name->value;
	return NULL;
}

static bool check_probes(const struct tw_recording *old, const struct tw_recording *new,
			 struct tw_buffer *reason)
{
	tw_cleanup(free_probes) struct probes before = { 0 }, after = { 0 };
	if (!read_probes(old, &before) || !read_probes(new, &after))
		return false;
	const char *name = chosen_only_in(&before, &after);
	name = name ? name : chosen_only_in(&after, &before);
	if (before.light != after.light)
		tw_buffer_format(reason, "only one was recorded with --timing light");
	else if (name)
		tw_buffer_format(reason, "they have different probes: only one has a probe on %s",
				 name);
	else if (before.images.len != after.images.len)
		tw_buffer_format(reason, "they have probes in different images");
	return true;
}

bool tw_fairness_check(const struct tw_timeline *old, const struct tw_timeline *new,
		       struct tw_buffer *reason, struct tw_error *err)
{
	const struct tw_recording *before = tw_timeline_recording(old);
	const struct tw_recording *after = tw_timeline_recording(new);
	enum tw_source source = before->setup.source;
	if (source != after->setup.source)
		tw_buffer_format(reason, "their sources differ: %s and %s", tw_source_name(source),
				 tw_source_name(after->setup.source));
	else if (tw_timeline_unit(old) != tw_timeline_unit(new))
		tw_buffer_format(reason, "only one has a real clock");
	else if (tw_source_caps(source)->patches_code && !check_probes(before, after, reason))
		return tw_fail_memory(err);
	return !reason->failed || tw_fail_memory(err);
}
