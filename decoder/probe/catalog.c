#include "decoder/probe/catalog.h"

#include "base/cleanup.h"
#include "image/symbols/demangle.h"

#include <inttypes.h>

// No probe is this slow, even under emulation, and sums of such costs cannot overflow.
#define MAX_COST_PS 100000000U

bool tw_probe_check_version(const struct tw_recording *recording, const struct tw_blob *blob,
			    struct tw_error *err)
{
	struct tw_cursor cur = tw_cursor_over(blob->data, blob->len);
	unsigned version = tw_cursor_le(&cur, 2);
	return version <= TW_PROBE_VERSION ||
	       tw_fail(err, TW_BAD_INPUT, "read it with the release of tickwise that recorded it",
		       "%s has probe data of version %u; this release reads up to %d",
		       recording->path, version, TW_PROBE_VERSION);
}

static uint64_t object_key(const char *name, const uint8_t *id, size_t id_len)
{
	return tw_hash_bytes(name, strlen(name)) ^ tw_hash_bytes(id, id_len);
}

// A table whose numbers do not continue the earlier ones is ignored: it, or one before it, is
// damaged. False when memory runs out.
static bool read_table(struct tw_catalog *catalog, const struct tw_map *objects,
		       const struct tw_probe_table *table, struct tw_cursor *cur)
{
	if (table->first != catalog->entries.len || table->build_id_len > sizeof(table->build_id))
		return true;
	const char *image_name = tw_cursor_string(cur);
	uint64_t *object =
		tw_map_find(objects, object_key(image_name, table->build_id, table->build_id_len));
	for (uint32_t i = 0; i < table->count; i++) {
		struct tw_catalog_entry entry = {
			.object = object ? (struct tw_object *)*object : NULL,
			.image_name = image_name,
		};
		entry.address = tw_cursor_le(cur, 8);
		entry.skip = tw_cursor_le(cur, 1);
		entry.name = tw_cursor_string(cur);
		if (cur->overrun)
			break;
		if (!tw_vec_push(&catalog->entries, entry))
			return false;
	}
	return true;
}

static void read_drop(struct tw_catalog *catalog, struct tw_probe_drop drop, struct tw_cursor *cur)
{
	while (tw_cursor_left(cur) >= sizeof(uint32_t)) {
		uint32_t number = tw_cursor_le(cur, sizeof(uint32_t));
		if (number == TW_SAMPLE_FUNCTION || number >= catalog->entries.len)
			continue;
		catalog->entries.items[number].dropped_tsc = drop.tsc;
		catalog->has_drops = true;
	}
}

static void bound_costs(struct tw_probe_costs *costs)
{
	for (int i = 0; i < 2; i++) {
		for (int j = 0; j < 2; j++)
			costs->between[i][j] = TW_MIN(costs->between[i][j], MAX_COST_PS);
		costs->watched[i] = TW_MIN(costs->watched[i], MAX_COST_PS);
		costs->uncertainty[i] = TW_MIN(costs->uncertainty[i], MAX_COST_PS);
	}
}

bool tw_catalog_read(const struct tw_recording *recording, struct tw_catalog *out,
		     struct tw_error *err)
{
	*out = (struct tw_catalog){ 0 };
	return tw_catalog_update(out, recording, err);
}

bool tw_catalog_update(struct tw_catalog *catalog, const struct tw_recording *recording,
		       struct tw_error *err)
{
	if (catalog->objects != recording->objects.len) {
		tw_exports_free(&catalog->exports);
		catalog->objects = recording->objects.len;
	}
	if (catalog->recording && catalog->blobs == recording->blobs.len)
		return true;
	catalog->recording = recording;
	tw_cleanup(tw_map_free) struct tw_map objects = { 0 };
	tw_vec_each(object, &recording->objects) {
		const struct tw_build_id *id = &(*object)->build_id;
		if (!tw_map_set(&objects, object_key((*object)->name, id->bytes, id->len),
				(uintptr_t)*object))
			return tw_fail_memory(err);
	}
	if (!tw_vec_fill(&catalog->entries, TW_SAMPLE_FUNCTION + 1))
		return tw_fail_memory(err);
	while (catalog->blobs < recording->blobs.len) {
		const struct tw_blob *blob = &recording->blobs.items[catalog->blobs++];
		if (blob->kind != TW_BLOB_PROBE_SETUP)
			continue;
		if (!tw_probe_check_version(recording, blob, err))
			return false;
		struct tw_cursor cur = tw_cursor_over(blob->data, blob->len);
		struct tw_probe_table table;
		struct tw_probe_drop drop;
		if (tw_probe_read_part(&cur, TW_PROBE_COSTS, &catalog->costs,
				       sizeof(catalog->costs)))
			bound_costs(&catalog->costs);
		else if (tw_probe_read_part(&cur, TW_PROBE_DROP, &drop, sizeof(drop)))
			read_drop(catalog, drop, &cur);
		else if (tw_probe_read_part(&cur, TW_PROBE_TABLE, &table, sizeof(table)) &&
			 !read_table(catalog, &objects, &table, &cur))
			return tw_fail_memory(err);
	}
	return true;
}

void tw_catalog_free(struct tw_catalog *catalog)
{
	tw_vec_free(&catalog->entries);
	tw_exports_free(&catalog->exports);
}

// Resolves a library call to the symbol that defines it, where that is unambiguous, so that it is
// the same function as under the other sources.
static bool name_import(struct tw_catalog *catalog, struct tw_catalog_entry *entry,
			struct tw_functions *functions, struct tw_error *err)
{
	struct tw_exported_function export;
	if (!tw_exports_find(&catalog->exports, catalog->recording, entry->name, &export))
		return tw_fail_memory(err);
	if (export.image && export.address)
		return tw_functions_add_symbol(functions, export.image,
					       tw_image_symbol_at(export.image, export.address),
					       &entry->function, err);
	tw_cleanup(tw_free) char *demangled = tw_demangle(entry->name, strlen(entry->name));
	if (!tw_functions_add_named(functions, demangled ? demangled : entry->name,
				    &entry->function, err))
		return false;
	if (export.image)
		tw_functions_place_named(functions, entry->function, tw_image_name(export.image));
	return true;
}

static bool name_entry(struct tw_catalog_entry *entry, struct tw_functions *functions,
		       struct tw_error *err)
{
	if (*entry->name)
		return tw_functions_add_named(functions, entry->name, &entry->function, err);
	struct tw_image *image = entry->object ? entry->object->load(entry->object) : NULL;
	if (image)
		return tw_functions_add_symbol(functions, image,
					       tw_image_symbol_at(image, entry->address),
					       &entry->function, err);
	// The events need no code, so a missing image costs only the names.
	char name[300];
	snprintf(name, sizeof(name), "%.255s+0x%" PRIx64, basename(entry->image_name),
		 entry->address);
	return tw_functions_add_named(functions, name, &entry->function, err);
}

bool tw_catalog_function(struct tw_catalog *catalog, struct tw_functions *functions,
			 uint32_t number, uint32_t *out, struct tw_error *err)
{
	*out = TW_FUNCTION_UNKNOWN;
	if (number == TW_SAMPLE_FUNCTION || number >= catalog->entries.len)
		return true;
	struct tw_catalog_entry *entry = &catalog->entries.items[number];
	if (!entry->function && !(entry->address ? name_entry(entry, functions, err)
						 : name_import(catalog, entry, functions, err)))
		return false;
	*out = entry->function;
	return true;
}
