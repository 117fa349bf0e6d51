#include "analysis/diff/comparability.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "recording/format/probe.h"

#include <string.h>

// The functions that had probes. Two builds may have different functions, so only a function that
// is probed in one recording and skipped in the other shows that the options differed.
struct probe_set {
	enum tw_timing timing;
	struct tw_map images;          // keys: pointers to the images that have probes
	struct tw_map probed, skipped; // from a name's hash to the name
};

static void free_probes(struct probe_set *probes)
{
	tw_map_free(&probes->images);
	tw_map_free(&probes->probed);
	tw_map_free(&probes->skipped);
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
		      uint32_t count, struct probe_set *probes)
{
	struct tw_image *image = find_image(recording, tw_cursor_string(cursor));
	for (; image && count && !cursor->overrun; count--) {
		uint64_t address = tw_cursor_le(cursor, sizeof(uint64_t));
		tw_cursor_take(cursor, sizeof(struct tw_probe_function) - sizeof(uint64_t));
		tw_cursor_string(cursor);
		uint32_t symbol = address ? tw_image_symbol_at(image, address) : TW_NO_SYMBOL,
			 symbols;
		if (symbol != TW_NO_SYMBOL &&
		    (!add_name(&probes->probed, &tw_image_symbols(image, &symbols)[symbol]) ||
		     !tw_map_insert(&probes->images, (uintptr_t)image)))
			return false;
	}
	return true;
}

static bool add_skipped(struct tw_image *image, struct probe_set *probes)
{
	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	for (const struct tw_symbol *symbol = symbols; count--; symbol++)
		if (symbol->kind == TW_SYMBOL_FUNCTION &&
		    !tw_map_find(&probes->probed,
				 tw_hash_bytes(symbol->name, strlen(symbol->name))) &&
		    !add_name(&probes->skipped, symbol))
			return false;
	return true;
}

static bool read_probes(const struct tw_recording *recording, struct probe_set *probes)
{
	tw_vec_each(blob, &recording->blobs) {
		struct tw_cursor cursor = tw_cursor_over(blob->data, blob->len);
		struct tw_probe_costs costs;
		struct tw_probe_table table;
		if (blob->kind != TW_BLOB_PROBE_SETUP)
			continue;
		if (tw_probe_read_part(&cursor, TW_PROBE_COSTS, &costs, sizeof(costs)))
			probes->timing = costs.light ? TW_TIMING_LIGHT : TW_TIMING_PRECISE;
		else if (tw_probe_read_part(&cursor, TW_PROBE_TABLE, &table, sizeof(table)) &&
			 !add_table(recording, &cursor, table.count, probes))
			return false;
	}
	tw_map_each(image, &probes->images)
		if (!add_skipped((struct tw_image *)(uintptr_t)image->key, probes))
			return false;
	return true;
}

static const char *probed_only_in(const struct probe_set *one, const struct probe_set *other)
{
	tw_map_each(name, &one->probed)
		if (tw_map_find(&other->skipped, name->key))
			return (const char *)(uintptr_t)name->value;
	return NULL;
}

bool tw_comparability_check(const struct tw_timeline *old, const struct tw_timeline *new,
			    struct tw_comparability *out)
{
	enum tw_source source = tw_timeline_recording(old)->setup.source;
	if (source != tw_timeline_recording(new)->setup.source)
		out->mismatch = TW_MISMATCH_SOURCE;
	else if (tw_timeline_unit(old) != tw_timeline_unit(new))
		out->mismatch = TW_MISMATCH_CLOCK;
	if (out->mismatch)
		return true;
	if (!tw_source_caps(source)->patches_code) {
		out->old_timing = tw_pt_timing(&tw_timeline_recording(old)->setup.pt);
		out->new_timing = tw_pt_timing(&tw_timeline_recording(new)->setup.pt);
		// The settings slow a program by different amounts, but change no instruction
		// count.
		if (out->old_timing != out->new_timing && tw_timeline_unit(old) == TW_UNIT_NS)
			out->mismatch = TW_MISMATCH_TIMING;
		return true;
	}
	tw_cleanup(free_probes) struct probe_set before = { 0 }, after = { 0 };
	if (!read_probes(tw_timeline_recording(old), &before) ||
	    !read_probes(tw_timeline_recording(new), &after))
		return false;
	const char *name = probed_only_in(&before, &after);
	out->function = name ? name : probed_only_in(&after, &before);
	out->old_timing = before.timing;
	out->new_timing = after.timing;
	if (before.timing != after.timing)
		out->mismatch = TW_MISMATCH_TIMING;
	else if (out->function)
		out->mismatch = TW_MISMATCH_PROBE;
	else if (before.images.len != after.images.len)
		out->mismatch = TW_MISMATCH_IMAGES;
	return true;
}
