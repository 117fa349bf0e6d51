/* finalize_kernel.c: builds the kernel's address space, which every process shares, from its code
 * and from the changes that it made to that. */
#include "recording/reader/steps.h"

#include "base/cleanup.h"
#include "base/sort.h"
#include "base/wording.h"

// Takes ownership of `image`, which may be null. Null on failure.
static struct tw_object *add_object(struct tw_parser *parser, const char *name,
				    struct tw_image *image, struct tw_error *err)
{
	struct tw_recording *recording = parser->recording;
	struct tw_object *object = tw_object_table_add_kernel(recording->object_table, name, image);
	if (object && tw_vec_push(&recording->objects, object))
		return object;
	(void)tw_fail_memory(err);
	return NULL;
}

static bool map(struct tw_parser *parser, struct tw_object *object, uint64_t start,
		const struct tw_segment *segment, struct tw_error *err)
{
	struct tw_mapping mapping = { start, start + segment->size, segment->offset, object };
	return object && tw_space_map(parser->recording->kernel, 0, &mapping, err);
}

static bool map_kcore(struct tw_parser *parser, struct tw_error *err)
{
	const struct tw_kcore *kcore = parser->recording->kcore;
	for (uint32_t i = 0; i < kcore->text.len; i++) {
		struct tw_image *image;
		if (!kcore->text.items[i].len)
			continue;
		if (!tw_kcore_open_image(kcore, i, &image, err))
			return false;
		struct tw_object *object = add_object(parser, tw_image_name(image), image, err);
		tw_vec_each(segment, &kcore->text.items[i])
			if (!map(parser, object, segment->address, segment, err))
				return false;
	}
	return true;
}

// On x86-64 the first executable segment begins at _text and _stext. The others are freed at boot.
static bool map_vmlinux(struct tw_parser *parser, struct tw_image *image, bool named,
			struct tw_error *err)
{
	const struct tw_kernel_identity *kernel = &parser->kernel.identity;
	const struct tw_segment *text = tw_image_segments(image, &(size_t){ 0 });
	struct tw_object *object = add_object(parser, TW_KERNEL_IMAGE, image, err);
	parser->recording->untested_vmlinux = named ? NULL : object;
	if (!map(parser, object, kernel->address ?: text->address, text, err))
		return false;
	tw_vec_each(module, &kernel->modules)
		if (!map(parser, add_object(parser, module->name, NULL, err), module->start,
			 &(struct tw_segment){ .size = module->end - module->start }, err))
			return false;
	return true;
}

// Whether the copy of the kernel was made with this function in place.
static bool is_in_kcore(const struct tw_kcore *kcore, const struct tw_kernel_change *change)
{
	const struct tw_kernel_symbol *symbol =
		kcore ? tw_vec_at_or_before(&kcore->kallsyms.symbols, change->address) : NULL;
	return symbol && symbol->address == change->address && symbol->name &&
	       !strcmp(symbol->name, change->name);
}

static bool load_function(struct tw_parser *parser, const struct tw_kernel_change *change,
			  struct tw_error *err)
{
	const struct tw_view *now = tw_space_view(parser->recording->kernel, UINT64_MAX, NULL);
	const struct tw_mapping *old = tw_view_find(now, change->address);
	if (!change->bytes && old && !old->object->anonymous &&
	    is_in_kcore(parser->recording->kcore, change))
		return true;
	const uint64_t *known = tw_map_find(&parser->kernel.bpf_code,
					    tw_bpf_function_key(change->address, change->size));
	struct tw_code_record record = {
		TW_CODE_LOADED,       change->time,
		change->address,      change->size,
		.name = change->name, .bytes = known ? (const uint8_t *)*known : change->bytes
	};
	return tw_replay_kernel_code(parser, parser->recording->kernel, change->image, &record,
				     err);
}

static bool poke(struct tw_parser *parser, uint64_t time, uint64_t address, const uint8_t *bytes,
		 uint32_t size, struct tw_error *err)
{
	struct tw_code_record record = { TW_CODE_WRITTEN, time, address, size, .bytes = bytes };
	return tw_replay_kernel_code(parser, parser->recording->kernel, NULL, &record, err);
}

// The text may have been copied at any time, or be a vmlinux. The first poke at each place tells
// what was there when the recording began. perf does not use that.
static bool restore_old_bytes(struct tw_parser *parser, struct tw_error *err)
{
	tw_cleanup(tw_map_free) struct tw_map seen = { 0 };
	tw_cleanup(tw_vec_free) TW_VEC(const struct tw_kernel_change *) firsts = { 0 };
	tw_vec_each(change, &parser->kernel.changes) {
		if (!change->old_size)
			continue;
		uint64_t *count = tw_map_insert(&seen, change->address << 16 | change->old_size);
		if (!count || (!(*count)++ && !tw_vec_push(&firsts, change)))
			return tw_fail_memory(err);
	}
	while (firsts.len) {
		const struct tw_kernel_change *first = firsts.items[--firsts.len];
		if (!poke(parser, 0, first->address, first->bytes, first->old_size, err))
			return false;
	}
	return true;
}

static int by_time(const void *left, const void *right)
{
	const struct tw_kernel_change *a = left, *b = right;
	return a->time != b->time ? TW_COMPARE(a->time, b->time) : TW_COMPARE(a->order, b->order);
}

static bool replay_changes(struct tw_parser *parser, struct tw_error *err)
{
	tw_vec_sort(&parser->kernel.changes, by_time);
	if (!restore_old_bytes(parser, err))
		return false;
	tw_vec_each(change, &parser->kernel.changes)
		if (!(change->kind == TW_KERNEL_POKE
			      ? poke(parser, change->time, change->address,
				     change->bytes + change->old_size, change->size, err)
			      : load_function(parser, change, err)))
			return false;
	return true;
}

static void note_missing_code(const struct tw_recording *recording, FILE *notes)
{
	tw_note(notes,
		"%s traced the kernel too, but the kernel's code is missing, so it shows as [kernel]; %s",
		recording->path,
		recording->format_version
			? TW_CLI_OR_LIBRARY(
				  "give the recorder's ~/.debug with --images, or make a bundle there with 'tickwise pack'",
				  "give the recorder's ~/.debug in `images`, or make a bundle there")
			: TW_CLI_OR_LIBRARY(
				  "to see its functions, record with `perf record --kcore`, or give --vmlinux",
				  "to see its functions, record with `perf record --kcore`"));
}

void tw_note_vmlinux(FILE *notes)
{
	tw_note(notes,
		"the kernel's code is from a vmlinux, which has no modules, nor what the kernel patched into itself; "
		"where that differs, expect gaps and wrong calls. `perf record --kcore` keeps the code that ran");
}

bool tw_finalize_kernel(struct tw_parser *parser, FILE *notes, struct tw_error *err)
{
	struct tw_recording *recording = parser->recording;
	const struct tw_kernel_identity *kernel = &parser->kernel.identity;
	if (!recording->setup.pt.kernel)
		return true;
	recording->kcore_id = kernel->copy_id;
	bool named = tw_object_table_search(recording->object_table)->vmlinux;
	if (!named)
		recording->kcore = tw_find_kcore(recording->object_table, recording->path, kernel);
	tw_cleanup(tw_image_close) struct tw_image *vmlinux = NULL;
	if (!recording->kcore && !tw_find_vmlinux(recording->object_table, kernel, &vmlinux, err))
		return false;
	if (!recording->kcore && !vmlinux) {
		note_missing_code(recording, notes);
		return true;
	}
	if (vmlinux && !kernel->address)
		tw_note(notes, "%s does not say where the kernel was, so KASLR is taken to be off",
			recording->path);
	if (vmlinux && named)
		tw_note_vmlinux(notes);
	if (!tw_space_create(&recording->kernel, err))
		return false;
	if (!(vmlinux ? map_vmlinux(parser, tw_take(vmlinux), named, err)
		      : map_kcore(parser, err)) ||
	    !replay_changes(parser, err))
		return false;
	tw_vec_each(space, &recording->spaces)
		tw_space_share_kernel(*space, recording->kernel);
	recording->setup.pt.follows_kernel = true;
	return true;
}
