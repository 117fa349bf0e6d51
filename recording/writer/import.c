#include "recording/writer/import.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/limits.h"
#include "recording/cache/identity.h"
#include "recording/format/packets.h"
#include "recording/format/perf.h"
#include "recording/writer/writer.h"

#include <inttypes.h>

// A raw trace does not say which thread it is from.
static const struct tw_stamp only_thread = { .pid = 1, .tid = 1 };

// The segments to map. `part` is storage for the one that the user gave as OFFSET:SIZE:ADDRESS.
static const struct tw_segment *segments_to_map(const struct tw_import_image *wanted,
						const struct tw_image *image,
						struct tw_segment *part, size_t *count,
						struct tw_error *err)
{
	size_t len;
	const uint8_t *bytes = tw_image_bytes(image, &len);
	*part = (struct tw_segment){ wanted->address, wanted->offset, wanted->size, true };
	*count = 1;
	if (wanted->size && wanted->offset < len)
		return part;
	if (wanted->size)
		tw_error_set(err, TW_BAD_INPUT, "check the order in FILE:OFFSET:SIZE:ADDRESS",
			     "offset 0x%" PRIx64 " is past the end of %s", wanted->offset,
			     wanted->path);
	else if (tw_is_elf(bytes, len) && tw_image_has_code(image))
		return tw_image_segments(image, count);
	else
		tw_error_set(err, TW_BAD_INPUT,
			     "give the program itself, or bare code as FILE:OFFSET:SIZE:ADDRESS",
			     "%s is not an ELF file that holds its code", wanted->path);
	return NULL;
}

static bool add_image(struct tw_writer *writer, const struct tw_import_image *wanted,
		      struct tw_error *err)
{
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	if (!tw_code_open(wanted->path, wanted->path, NULL, &image, err))
		return false;
	struct tw_segment chosen;
	size_t count;
	const struct tw_segment *parts = segments_to_map(wanted, image, &chosen, &count, err);
	tw_cleanup(tw_free) char *name = realpath(wanted->path, NULL);
	struct tw_mmap mmap = { .name = name ? name : wanted->path };
	if (!parts || !tw_writer_keep_file(writer, mmap.name, wanted->path, &mmap.build_id, err))
		return false;
	for (size_t i = 0; i < count; i++) {
		mmap.start = parts[i].address + wanted->bias;
		mmap.size = parts[i].size;
		mmap.offset = parts[i].offset;
		tw_writer_mmap(writer, only_thread, &mmap);
	}
	return true;
}

static struct tw_setup setup_for(const struct tw_import *import,
				 const struct tw_packet_summary *summary, FILE *notes)
{
	struct tw_setup setup = { .source = TW_SOURCE_PT, .pt = import->pt };
	setup.pt.tsc = summary->tsc;
	setup.pt.cyc = summary->cyc;
	setup.pt.mtc = summary->mtc;
	setup.conv = tw_time_conv_for_hz(import->tsc_hz);
	if (summary->tsc && !import->tsc_hz)
		tw_note(notes,
			"without --tsc-hz the trace's times cannot be read, so durations are "
			"counted in instructions");
	if (import->tsc_hz && summary->mtc && !(import->has_mtc_period && setup.pt.tsc_ratio_n)) {
		tw_note(notes,
			"without --mtc-period and --tsc-ratio the trace's MTC packets cannot "
			"be read, so times are less exact");
		setup.pt.tsc_ratio_n = setup.pt.tsc_ratio_d = 0;
	}
	return setup;
}

static bool check_trace(const char *path, const struct tw_mapped *trace,
			struct tw_packet_summary *summary, struct tw_error *err)
{
	if (tw_is_perf_data(trace->data, trace->len))
		return tw_fail(err, TW_BAD_INPUT, "read it as it is, with `tickwise info`",
			       "%s is a recording already, and no bare trace", path);
	*summary = tw_summarize_packets(trace->data, trace->len);
	return summary->psb ||
	       tw_fail(err, TW_BAD_INPUT,
		       "give the bytes that the CPU wrote, with nothing around them",
		       "%s is not an Intel PT trace: it %s", path,
		       trace->len ? "has no PSB packet" : "is empty");
}

bool tw_import(const struct tw_import *import, const char *path, FILE *notes, struct tw_error *err)
{
	tw_cleanup(tw_file_unmap) struct tw_mapped trace = { 0 };
	struct tw_packet_summary summary = { 0 };
	if (!tw_file_map(import->trace, TW_MAX_FILE_BYTES, &trace, err) ||
	    !check_trace(import->trace, &trace, &summary, err))
		return false;
	struct tw_setup setup = setup_for(import, &summary, notes);
	tw_cleanup(tw_writer_destroy) struct tw_writer *writer = NULL;
	if (!tw_writer_create_atomic(path, &setup, notes, &writer, err))
		return false;
	if (import->image_count)
		tw_writer_comm(writer, only_thread, basename(import->images[0].path), false);
	for (size_t i = 0; i < import->image_count; i++)
		if (!add_image(writer, &import->images[i], err))
			return false;
	struct tw_snapshot snapshot = { .time = tw_perf_time(&setup.conv, summary.last_tsc) };
	return tw_writer_trace(writer, only_thread, summary.last_tsc, trace.data, trace.len, false,
			       err) &&
	       tw_writer_end_snapshot(writer, &snapshot, err) && tw_writer_finish(writer, err);
}
