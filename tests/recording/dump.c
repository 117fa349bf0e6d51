/* dump.c: prints what the reader makes of a recording as JSON, for the tests beside it.
 *
 *     dump FILE [IMAGES...]
 */
#include "base/cleanup.h"
#include "recording/reader/recording.h"

#include <inttypes.h>
#include <zlib.h>

// Prints a JSON array with `show` for each item.
#define LIST(item, vec, show) \
	do { \
		printf("["); \
		tw_vec_each(item, vec) { \
			printf("%s", item == (vec)->items ? "" : ","); \
			show; \
		} \
		printf("]"); \
	} while (0)

static void show_switch(const struct tw_switch *change)
{
	printf("[%" PRIu64 ",%d,\"%s\"]", change->time, change->tid, change->out ? "out" : "in");
}

static void show_piece(const struct tw_piece *piece)
{
	printf("[%d,\"", piece->lost_before);
	for (size_t i = 0; i < piece->len; i++)
		printf("%02x", piece->data[i]);
	printf("\"]");
}

static void show_stream(const struct tw_stream *stream)
{
	printf("{\"snapshot\":%u,\"tid\":%d,\"cpu\":%d,\"bytes\":%" PRIu64 ",\"repeated\":%" PRIu64
	       ",\"pieces\":",
	       stream->snapshot, stream->tid, stream->cpu, stream->bytes, stream->repeated);
	LIST(piece, &stream->pieces, show_piece(piece));
	printf("}");
}

static void show_thread(const struct tw_thread *thread)
{
	uint64_t until;
	// Where a program that is not position-independent has its code.
	const struct tw_mapping *mapping =
		tw_view_find(tw_space_view(thread->space, INT64_MAX, &until), 0x401000);
	printf("{\"pid\":%d,\"tid\":%d,\"name\":\"%s\",\"program\":\"%s\",\"switches\":",
	       thread->pid, thread->tid, thread->name, mapping ? mapping->object->name : "");
	LIST(change, &thread->switches, show_switch(change));
	printf("}");
}

static void show_object(struct tw_object *object)
{
	const struct tw_image *image = object->load(object);
	size_t len;
	const uint8_t *bytes = image ? tw_image_bytes(image, &len) : NULL;
	printf("{\"name\":\"%s\",\"anonymous\":%d,\"crc\":", object->name, object->anonymous);
	if (bytes)
		printf("%lu}", crc32_z(0, bytes, len));
	else
		printf("null}");
}

int main(int argc, char **argv)
{
	struct tw_search search = { (const char *const *)argv + 2, argc - 2, .notes = stderr };
	tw_cleanup(tw_recording_close) struct tw_recording *recording = NULL;
	struct tw_error err;
	if (!tw_recording_open(argv[1], &search, &recording, &err)) {
		tw_error_print(stderr, &err);
		return 1;
	}
	const struct tw_pt_setup *pt = &recording->setup.pt;
	printf("{\"cut_off\":%d,\"cpu\":[%d,%d,%d],\"mtc_period\":%d,\"kernel\":%d,\"snapshots\":",
	       recording->cut_off, pt->family, pt->model, pt->stepping, pt->mtc_period, pt->kernel);
	LIST(snapshot, &recording->snapshots, printf("%" PRIu64, snapshot->time));
	printf(",\"streams\":");
	LIST(stream, &recording->streams, show_stream(stream));
	printf(",\"threads\":");
	LIST(thread, &recording->threads, show_thread(thread));
	printf(",\"cpus\":");
	LIST(cpu, &recording->cpus, LIST(change, &cpu->switches, show_switch(change)));
	printf(",\"omissions\":");
	LIST(omission, &recording->omissions, printf("\"%s\"", tw_show_omission(omission).text));
	printf(",\"objects\":");
	LIST(object, &recording->objects, show_object(*object));
	printf("}\n");
	return 0;
}
