/* tickwise/reader.h: reads the recordings of tickwise. This header is the library's manual.
 *
 *	cc program.c $(pkg-config --cflags --libs libtickwise)
 *
 *	struct tickwise_error error;
 *	struct tickwise_recording *recording = tickwise_open("tickwise.data", NULL, &error);
 *	struct tickwise_query query = { .size = sizeof(query), .function = "parse" };
 *	struct tickwise_cursor *calls = tickwise_select(recording, TICKWISE_CALLS, &query, &error);
 *	struct tickwise_call_row rows[256];
 *	ptrdiff_t count;
 *	while ((count = tickwise_read(calls, rows, sizeof(*rows), 256, &error)) > 0)
 *		use(rows, count);
 *	tickwise_cursor_close(calls);
 *	tickwise_close(recording);
 *
 * Rows have the values of the command line's CSV, under the same names.
 *
 * Errors. A function that fails returns null, false or -1, and fills in `error`, which may be null.
 * The library never prints, exits or installs a signal handler.
 *
 * Lifetimes. The library copies what it is given. Text that it returns is never the caller's to
 * free: a row's lasts until its cursor is closed, a column's until the columns are freed, and any
 * other until the recording is closed. Handles may be closed in any order, and closing null does
 * nothing. The file is mapped into memory, so it may grow while it is open, but must not shrink.
 * Each file in a bundle stays open, and the soft limit on open files is raised if they need it.
 *
 * Threads. A recording and its cursors are for one thread at a time. Different recordings, even of
 * one file, share nothing, and columns may be read by any number of threads. A cursor decodes ahead
 * on threads of its own, so after fork() the child must neither use nor close its parent's handles.
 *
 * Names come from the traced program. They may hold any bytes but NUL, and are not escaped.
 *
 * Compatibility. A program built against this header works with every later release. Structs grow
 * only at their ends, and each is passed with its size. In options and queries, zero is the
 * default. Enums gain values, so expect some that you do not know. */
#ifndef TICKWISE_READER_H
#define TICKWISE_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The release of the library that is loaded, such as "1.2.3". */
const char *tickwise_version(void);

/* A time is an int64_t that counts thousandths of the recording's unit: picoseconds, or thousandths
 * of an instruction where there is no real clock. Points in time count from the recording's start.
 */
enum { TICKWISE_TIME_SCALE = 1000 };

/* Where CSV has an empty field, an int64_t has TICKWISE_UNKNOWN, an address has
 * TICKWISE_NO_ADDRESS, and a pointer is null. */
enum { TICKWISE_UNKNOWN = -1 };
#define TICKWISE_NO_ADDRESS UINT64_MAX

enum tickwise_code {
	TICKWISE_INVALID = 1, /* an argument makes no sense, or needs a later release */
	TICKWISE_NO_MEMORY,
	TICKWISE_SYSTEM,     /* a system call failed */
	TICKWISE_BAD_INPUT,  /* a file is damaged, or is no recording */
	TICKWISE_LIMIT,      /* the input is past a documented limit */
	TICKWISE_NOT_FOUND,  /* no such file, function, thread, snapshot, call or field */
	TICKWISE_UNAVAILABLE /* this recording or this machine cannot give it */
};

/* The one struct that never grows. */
struct tickwise_error {
	uint32_t code;    /* enum tickwise_code */
	char cause[768];  /* what happened */
	char remedy[768]; /* what to do about it; may be empty */
};

/* ---- Recordings ---- */

struct tickwise_recording;

struct tickwise_options {
	size_t size; /* sizeof(struct tickwise_options) */
	/* More ELF files, folders or perf archives in which to seek images. Ends with a null. */
	const char *const *images;
	uint32_t jobs;       /* decoding threads for each cursor; 0: one per CPU */
	uint32_t debuginfod; /* 1: fetch what is missing from the servers in DEBUGINFOD_URLS */
};

/* Opens a recording made by tickwise or by perf, or a bundle. `options` may be null. */
struct tickwise_recording *tickwise_open(const char *path, const struct tickwise_options *options,
					 struct tickwise_error *error);
void tickwise_close(struct tickwise_recording *recording);

struct tickwise_info {
	const char *source;        /* "pt", "probe" or "step" */
	const char *unit;          /* "ns" or "instructions" */
	const char *clock;         /* what measured the times, in words */
	const char *command;       /* that was traced; null if unknown */
	const char *const *events; /* the names of the sampled perf events; ends with a null */
	uint32_t has_branches;     /* 0: it has only calls */
	uint32_t has_summary;      /* 1: it has sums over the whole run, which the report uses */
};

/* `size` is sizeof(*info). */
bool tickwise_describe(struct tickwise_recording *recording, struct tickwise_info *info,
		       size_t size, struct tickwise_error *error);

/* Takes the oldest warning, or returns null. Opening and reading may add some, as when an image is
 * missing or counts are lower bounds. They are meant for people, so their wording may change.
 * The text lasts until the next call. */
const char *tickwise_next_warning(struct tickwise_recording *recording);

/* Turns text such as "50us" or "500insn" into a time. Fails if the recording has the other unit. */
bool tickwise_parse_time(struct tickwise_recording *recording, const char *text, int64_t *time,
			 struct tickwise_error *error);

/* ---- Rows ---- */

enum tickwise_table {
	TICKWISE_THREADS,   /* struct tickwise_thread_row */
	TICKWISE_SNAPSHOTS, /* struct tickwise_snapshot_row */
	TICKWISE_CALLS,     /* struct tickwise_call_row */
	TICKWISE_BRANCHES,  /* struct tickwise_branch_row */
	TICKWISE_REPORT     /* struct tickwise_report_row */
};

struct tickwise_thread_row {
	const char *thread; /* its last name */
	uint32_t pid, tid;
	uint64_t traced; /* 0: it ran, but could not be traced */
};

struct tickwise_snapshot_row {
	int64_t snapshot; /* from 1 */
	const char *reason;
	int64_t pid, tid; /* of the thread that hit the trigger */
	const char *thread;
	const char *wall_time; /* RFC 3339, in UTC */
	int64_t wall_ns;       /* the same, in nanoseconds since 1970 */
	int64_t duration;      /* of the trigger call */
	int64_t history;       /* the time that its trace covers */
	const char *unit;
	const char *function;          /* that fired */
	const uint64_t *args[6], *ret; /* its registers, which last as the row's text does */
	const char *captured;          /* "EXPR=VALUE|EXPR=VALUE" */
};

enum tickwise_call_flag {
	TICKWISE_CALL_TAIL = 1 << 0, /* entered by a jump from the row before it at its depth */
	TICKWISE_CALL_INLINED = 1 << 1,
	TICKWISE_CALL_SIGNAL = 1 << 2,    /* a signal handler */
	TICKWISE_CALL_UNWOUND = 1 << 3,   /* left by an exception or a longjmp */
	TICKWISE_CALL_CUT_START = 1 << 4, /* its entry is not here: the duration is a lower bound */
	TICKWISE_CALL_CUT_END = 1 << 5,   /* nor is its end */
	TICKWISE_CALL_UNCERTAIN = 1 << 6, /* the trace allows another reading of it */
	TICKWISE_CALL_TRIGGER = 1 << 7,   /* the call that its snapshot was taken for */
	TICKWISE_CALL_HAS_GAP = 1 << 8    /* trace was lost in it: its counts are lower bounds */
};

/* Calls come thread by thread, parents before their children. Time outside the program's code has
 * rows too, with no image and a function such as "[kernel]" or "[gap: overflow]". */
struct tickwise_call_row {
	int64_t id; /* unique in the recording; `inlined` numbers the calls anew */
	uint32_t snapshot, pid, tid, depth;
	const char *thread, *function, *image;
	uint64_t address; /* of the function, in its image */
	int64_t start, end, duration;
	int64_t duration_min, duration_max; /* the true duration lies between these */
	const char *unit;
	int64_t instructions;
	const char *flag_names; /* CSV's `flags`, such as "tail|cut-end"; "" if there are none */
	uint32_t flags;         /* enum tickwise_call_flag */
	uint32_t function_id;   /* a small number, the same for a function while the file is open */
	int64_t off_cpu, page_faults;
	const char *detail; /* of a wait: "preempted", "blocked", or a system call's name */
	/* A count for each of the info's events. It lasts only until the next read. */
	const int64_t *events;
};

enum tickwise_branch_kind {
	TICKWISE_BRANCH_CALL,
	TICKWISE_BRANCH_RETURN,
	TICKWISE_BRANCH_JUMP,
	TICKWISE_BRANCH_TAKEN,
	TICKWISE_BRANCH_NOT_TAKEN,
	TICKWISE_BRANCH_SYSCALL,    /* the instruction at `from` ran, and entered the kernel */
	TICKWISE_BRANCH_INTERRUPT,  /* the kernel took over before `from` ran */
	TICKWISE_BRANCH_RESUME,     /* execution is known from `to` on */
	TICKWISE_BRANCH_GAP,        /* execution is unknown until the next resume */
	TICKWISE_BRANCH_FAR_RETURN, /* in a trace of the kernel: an IRET, a SYSRET or the like */
	TICKWISE_BRANCH_TRACE_OFF   /* and there, the thread lost its CPU before `from` ran */
};

/* Branches come thread by thread, in the order in which they ran. */
struct tickwise_branch_row {
	uint32_t snapshot, tid;
	int64_t time;               /* may be an estimate */
	int64_t time_min, time_max; /* the true time lies between these */
	const char *unit;
	const char *kind_name; /* CSV's `kind` */
	uint32_t kind;         /* enum tickwise_branch_kind */
	uint32_t instructions; /* that ran since the thread's row before, this branch included */
	uint64_t from, to;     /* addresses at run time */
	const char *from_symbol, *to_symbol;
	const char *from_file, *to_file; /* these and the lines need the query's `lines` */
	int64_t from_line, to_line;
};

/* The flat profile. Only the fields that the query's `by` implies identify a row. */
struct tickwise_report_row {
	const char *function, *image;
	uint64_t address;
	const char *file, *thread;
	int64_t pid, tid;
	int64_t calls, self, total; /* the total counts recursive time once */
	const char *unit;
	int64_t instructions;
	uint64_t partial; /* 1: the figures are lower bounds */
	int64_t off_cpu, page_faults;
	const int64_t *events; /* as in a call */
};

/* ---- Cursors ---- */

struct tickwise_cursor;

enum { TICKWISE_TRIGGER_CALLS = -1, TICKWISE_SLOWEST_CALL = -2 };

/* Selects rows. A table refuses a field that it cannot honour: threads take only `thread` and
 * `limit`, and snapshots also `snapshot`, `min_duration` and `sort`. */
struct tickwise_query {
	size_t size;          /* sizeof(struct tickwise_query) */
	uint64_t snapshot;    /* from 1 */
	const char *thread;   /* a tid, or a glob of names */
	int64_t from, until;  /* times since the start of each snapshot; calls are cut at them */
	const char *function; /* a name or a glob: only its calls and their callees */
	/* Only this call and its callees: an id, TICKWISE_TRIGGER_CALLS, or TICKWISE_SLOWEST_CALL,
	 * which is the slowest call of `function`, or else the slowest trigger call. */
	int64_t call;
	int64_t min_duration; /* not for branches; in the report, of `total` */
	uint64_t levels;      /* of calls: 1 keeps the outermost, 2 their callees too, and so on */
	uint64_t limit;       /* of rows */
	/* Calls: "start", "duration", "self" or "instructions". Snapshots: "snapshot", "duration"
	 * or "history". Report: "self", "total", "calls", "instructions" or "function". The first
	 * is the default. Amounts come largest first. */
	const char *sort;
	const char *by; /* report: "function", which is the default, "image", "file" or "thread" */
	uint32_t inlined; /* 1: inlined functions count too */
	uint32_t lines;   /* branches: 1 looks up their source lines */
};

/* Begins to read a table. `query` may be null. Calls and branches in their usual order are decoded
 * as they are read, in bounded memory. Several cursors may be open at once. */
struct tickwise_cursor *tickwise_select(struct tickwise_recording *recording,
					enum tickwise_table table,
					const struct tickwise_query *query,
					struct tickwise_error *error);
void tickwise_cursor_close(struct tickwise_cursor *cursor);

/* Fills in up to `count` rows of the cursor's table, each of `row_size` bytes, and returns how
 * many. That may be fewer before the end, and is 0 only there. After a failure, each read fails. */
ptrdiff_t tickwise_read(struct tickwise_cursor *cursor, void *rows, size_t row_size, size_t count,
			struct tickwise_error *error);

/* Whether the cursor has reached its end, and nothing that it selected is missing from the trace.
 * If something is, counts and sums over its rows are lower bounds, and a warning says why. */
bool tickwise_is_complete(const struct tickwise_cursor *cursor);

/* ---- Columns, for data frames and for other languages ---- */

struct tickwise_columns;

enum tickwise_type {
	TICKWISE_INTEGER, /* signed */
	TICKWISE_ID,      /* unsigned: a pid or a tid */
	TICKWISE_ADDRESS, /* unsigned */
	TICKWISE_REGISTER,
	TICKWISE_BOOLEAN,
	TICKWISE_TIME, /* a double, in whole units as in CSV; NaN if unknown */
	TICKWISE_TEXT  /* a signed index into `texts`; -1 if unknown */
};

struct tickwise_column {
	/* As in CSV. An event that is named like an earlier field has ".1" added. */
	const char *name;
	uint32_t type;  /* enum tickwise_type */
	uint32_t width; /* of each value, in bytes */
	size_t rows;
	void *values; /* the caller may change them */
	/* For the types before TICKWISE_TIME, a 1 for each row whose value is unknown, and so 0.
	 * Null if all are known. */
	uint8_t *missing;
	const char *const *texts; /* distinct */
	size_t text_count;
};

/* Reads the next `count` rows as columns, or all that are left if that is 0 or they are fewer.
 * `fields` names the columns, and ends with a null; if it is null itself, they are those of CSV. */
struct tickwise_columns *tickwise_read_columns(struct tickwise_cursor *cursor,
					       const char *const *fields, size_t count,
					       struct tickwise_error *error);
/* Null past the last one. */
const struct tickwise_column *tickwise_column_at(const struct tickwise_columns *columns,
						 size_t index);
void tickwise_columns_free(struct tickwise_columns *columns);

/* ---- Names and lines ---- */

struct tickwise_location {
	const char *image;
	uint64_t address;     /* in the image, as objdump shows it */
	const char *function; /* the symbol that holds it; null if there is none */
	uint64_t offset;      /* from the start of that */
	const char *inlined;  /* the innermost function that is inlined there, or null */
	const char *file;     /* of the innermost line */
	int64_t line;
};

/* Looks up a run-time address, such as a branch's, in the code that a thread had mapped at a time.
 * `size` is sizeof(*location). */
bool tickwise_locate(struct tickwise_recording *recording, uint32_t tid, int64_t time,
		     uint64_t address, struct tickwise_location *location, size_t size,
		     struct tickwise_error *error);
/* Looks up an address in an image, such as a call's. Fails if several versions of the image have
 * code there, as when a JIT compiler has replaced it. */
bool tickwise_locate_in_image(struct tickwise_recording *recording, const char *image,
			      uint64_t address, struct tickwise_location *location, size_t size,
			      struct tickwise_error *error);

#ifdef __cplusplus
}
#endif

#endif
