#include "tests/fuzz/harness.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "cli/parse.h"
#include "decoder/timeline/spans.h"

#include <fcntl.h>
#include <limits.h>

#define FILE_OPERAND "input"
#define OUTPUT "-o", "/dev/null"

static const char *const commands[][8] = {
	{ "info" },
	{ "info", "--engine", "libipt", "--format", "json" },
	{ "snapshots" },
	{ "snapshots", "--format", "csv" },
	{ "branches" },
	{ "branches", "--engine", "libipt", "--format", "csv" },
	{ "calls" },
	{ "calls", "--all", "--inline", "--format", "json" },
	{ "calls", "--function", "fib", "--call", "slowest" },
	{ "calls", "--snapshot", "1", "--from", "20ns", "--until", "2us" },
	{ "report" },
	{ "report", "--inline", "--by", "file", "--jobs", "2" },
	{ "graph" },
	{ "latency", "round_of" },
	{ "explain", "round_of" },
	{ "annotate", "fib" },
	{ "checks" },
	{ "diff", FILE_OPERAND },
	{ "export", "--to", "perfetto", OUTPUT },
	{ "export", "--to", "chrome", OUTPUT },
	{ "export", "--to", "pprof", OUTPUT },
	{ "export", "--to", "callgrind", OUTPUT },
	{ "export", "--to", "folded", OUTPUT },
	{ "export", "--to", "html", OUTPUT },
	{ "pack", OUTPUT },
	{ "report", "--by", "image", "--function", "fib" },
	{ "diff", FILE_OPERAND, "--function", "leaf", "--stat", "p50" },
};

const struct tw_stamp tw_fuzz_thread = { .pid = 100, .tid = 100 };

static char folder[PATH_MAX], input[PATH_MAX + sizeof(FILE_OPERAND)];

void tw_fuzz_fail(const char *broken)
{
	dprintf(STDERR_FILENO, "not true: %s\n", broken);
	abort();
}

static void remove_folder(void)
{
	unlink(input);
	rmdir(folder);
}

// Leaves no file of the input before, and makes the commands silent. Sanitizers are still heard,
// as they write to the descriptor.
static void prepare(void)
{
	if (*folder) {
		unlink(input);
		return;
	}
	const char *parent = getenv("TMPDIR");
	snprintf(folder, sizeof(folder), "%s/tickwise-fuzz-XXXXXX", parent ? parent : P_tmpdir);
	tw_fuzz_require(mkdtemp(folder) && !atexit(remove_folder));
	snprintf(input, sizeof(input), "%s/" FILE_OPERAND, folder);
	tw_fuzz_require((stdout = stderr = fopen("/dev/null", "we")));
}

static void run_command(const char *const *words)
{
	char *argv[TW_COUNT(commands[0]) + 2];
	int argc = 0;
	for (; words[argc]; argc++)
		argv[argc] = strcmp(words[argc], FILE_OPERAND) ? (char *)words[argc] : input;
	argv[argc++] = input;
	argv[argc] = NULL;
	for (size_t i = 0; i < tw_verb_count; i++) {
		if (!tw_verbs[i] || strcmp(tw_verbs[i]->name, argv[0]) != 0)
			continue;
		tw_cleanup(tw_parsed_free) struct tw_parsed parsed = { 0 };
		struct tw_error err = { 0 };
		optind = 0; // getopt starts afresh
		if (!tw_parse_verb(tw_verbs[i], argc, argv, &parsed, &err))
			tw_fuzz_fail(err.cause);
		int status = tw_verbs[i]->run(parsed.settings, &parsed.arguments, &err);
		tw_fuzz_require(status == TW_EXIT_OK || (err.code != TW_OK && *err.cause));
	}
}

// The end of each open span, by depth, and how far its children have come.
struct open_span {
	tw_time reached, end;
};

typedef TW_VEC(struct open_span) open_spans;

static bool check_spans(struct tw_timeline *timeline, struct tw_error *err)
{
	tw_cleanup(tw_vec_free) open_spans open = { 0 };
	struct tw_span_cursor spans =
		tw_spans_open(timeline, &(struct tw_filter){ 0 }, TW_BY_ENTRY, err);
	while (tw_spans_next_track(&spans)) {
		open.len = 0;
		tw_fuzz_require(
			tw_vec_push(&open, (struct open_span){ spans.track->start, TW_TIME_MAX }));
		for (const struct tw_span *span; (span = tw_spans_next(&spans));) {
			tw_fuzz_require(span->depth < open.len);
			struct open_span *parent = &open.items[span->depth];
			tw_fuzz_require(0 <= span->start && span->start <= span->end);
			tw_fuzz_require(parent->reached <= span->start && span->end <= parent->end);
			parent->reached = span->end;
			open.len = span->depth + 1;
			tw_fuzz_require(
				tw_vec_push(&open, (struct open_span){ span->start, span->end }));
		}
	}
	return !spans.failed;
}

// False if the file is no recording at all.
static bool check_timeline(void)
{
	tw_cleanup(tw_recording_close) struct tw_recording *recording = NULL;
	tw_cleanup(tw_timeline_close) struct tw_timeline *timeline = NULL;
	struct tw_decode_options options = { .jobs = 1 };
	struct tw_error err = { 0 };
	bool walked = tw_recording_open(input, &(struct tw_search){ 0 }, &recording, &err) &&
		      tw_timeline_open(recording, &options, &timeline, &err) &&
		      check_spans(timeline, &err);
	tw_fuzz_require(walked || (err.code != TW_OK && *err.cause));
	return recording;
}

static void read_input(uint8_t pick)
{
	if (check_timeline())
		run_command(commands[pick % TW_COUNT(commands)]);
}

void tw_fuzz_read_bytes(const uint8_t *data, size_t len)
{
	prepare();
	tw_cleanup(tw_close_fd) int fd = open(input, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	tw_fuzz_require(fd >= 0 && tw_write_all(fd, data, len));
	read_input(len ? data[len - 1] : 0);
}

static struct tw_mmap find_program(void)
{
	struct tw_mmap program = { .name = getenv("TICKWISE_FUZZ_PROGRAM") };
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	struct tw_error err;
	tw_fuzz_require(program.name &&
			tw_image_open(program.name, program.name, NULL, &image, &err));
	size_t count;
	const struct tw_segment *code = tw_image_segments(image, &count);
	tw_fuzz_require(count == 1);
	program.start = code->address;
	program.size = code->size;
	program.offset = code->offset;
	program.build_id = tw_image_build_id(image);
	return program;
}

struct tw_writer *tw_fuzz_begin(const struct tw_setup *setup)
{
	static struct tw_mmap program;
	if (!program.name)
		program = find_program();
	prepare();
	struct tw_writer *writer;
	struct tw_error err;
	tw_fuzz_require(tw_writer_create_atomic(input, setup, NULL, &writer, &err));
	tw_writer_mmap(writer, tw_fuzz_thread, &program);
	return writer;
}

void tw_fuzz_end_snapshot(struct tw_writer *writer, uint64_t time)
{
	struct tw_snapshot snapshot = { .reason = TW_REASON_EXIT, .time = time };
	struct tw_error err;
	tw_fuzz_require(tw_writer_end_snapshot(writer, &snapshot, &err));
}

void tw_fuzz_read_written(struct tw_writer *writer, uint8_t pick)
{
	struct tw_error err;
	tw_fuzz_require(tw_writer_finish(writer, &err));
	tw_writer_destroy(&writer);
	read_input(pick);
}
