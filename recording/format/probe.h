/* probe.h: the layout of the blobs that the probe source records.
 *
 * Every blob begins with a tw_probe_header. All is little-endian and has no padding. A later
 * release may append fields to a blob's fixed part, and add parts, kinds and reasons; any other
 * change needs a new version. Times are raw TSC readings, which include the probes' overhead. */
#pragma once

#include "base/cursor.h"

#define TW_PROBE_VERSION 1

enum tw_probe_part {
	TW_PROBE_COSTS = 1, // TW_BLOB_PROBE_SETUP: tw_probe_costs
	// TW_BLOB_PROBE_SETUP: tw_probe_table, then the image's name, then for each function a
	// tw_probe_function and a name. Names end with a NUL; only zones and library calls have
	// text, which is mangled.
	TW_PROBE_TABLE,
	TW_PROBE_EVENTS,    // TW_BLOB_PROBE_EVENTS: tw_probe_batch, then tw_probe_event to the end
	TW_PROBE_HISTOGRAM, // TW_BLOB_HISTOGRAM: tw_histogram, then tw_histogram_bucket to the end
	TW_PROBE_DROP, // TW_BLOB_PROBE_SETUP: tw_probe_drop, then u32 function numbers to the end
};

struct tw_probe_header {
	uint16_t version;
	uint16_t part; // enum tw_probe_part
	uint32_t size; // of the fixed part, which follows
};

// Reads a blob's header and fixed part. False if it is another part or version, or too short.
static inline bool tw_probe_read_part(struct tw_cursor *blob, enum tw_probe_part part, void *fixed,
				      size_t size)
{
	struct tw_cursor cur = *blob;
	if (tw_cursor_le(&cur, 2) != TW_PROBE_VERSION || tw_cursor_le(&cur, 2) != part)
		return false;
	struct tw_cursor stored = tw_cursor_slice(&cur, tw_cursor_le(&cur, 4));
	if (!tw_cursor_read(&stored, fixed, size))
		return false;
	*blob = cur;
	return true;
}

// The overhead that probes add between two events, in picoseconds. Index 0 stands for an event that
// opens a call, and 1 for an event that closes one.
struct tw_probe_costs {
	uint32_t between[2][2];  // by the earlier event, then the later
	uint32_t watched[2];     // extra overhead after an event with TW_EVENT_WATCHED
	uint32_t uncertainty[2]; // of the cost after an event
	uint32_t resolution;     // the step in which the TSC advances
	uint32_t light;          // 1 under --timing light
};

// The functions of one image that were selected for probing. They are numbered consecutively across
// all tables, from 1.
struct tw_probe_table {
	uint32_t first, count;
	uint8_t build_id_len, build_id[20], unused[3];
};

// Why a function has no probes.
enum tw_skip {
	TW_SKIP_NONE,
	TW_SKIP_NO_ROOM,
	TW_SKIP_UNDECODABLE,
	TW_SKIP_NO_BOUNDS,
	TW_SKIP_NO_UNWIND_TABLE,
	TW_SKIP_HOLDS_DATA,
	TW_SKIP_UNKNOWN_JUMPS,
	TW_SKIP_RUNS_ON,
	TW_SKIP_CALLS_INSIDE,
	TW_SKIP_NOT_CALLED,
	TW_SKIP_RESTARTABLE,
	// These two are of a library's function, which has probes at its other calls.
	TW_SKIP_SOME_CALLS,
	TW_SKIP_CALLS_BY_POINTER,
	TW_SKIP_REASONS,
};

static inline bool tw_skips_some_calls(unsigned skip)
{
	return skip == TW_SKIP_SOME_CALLS || skip == TW_SKIP_CALLS_BY_POINTER;
}

static inline const char *tw_skip_text(unsigned skip)
{
	static const char *const texts[TW_SKIP_REASONS] = {
		[TW_SKIP_NONE] = "",
		[TW_SKIP_NO_ROOM] = "no room for a jump at its entry or at an exit",
		[TW_SKIP_UNDECODABLE] = "it holds bytes that are no instruction",
		[TW_SKIP_NO_BOUNDS] = "neither a symbol nor an unwind table gives its bounds",
		[TW_SKIP_NO_UNWIND_TABLE] = "it has no unwind table, so it may be hand-written",
		[TW_SKIP_HOLDS_DATA] = "code reads its bytes, or computes addresses in it",
		[TW_SKIP_UNKNOWN_JUMPS] = "not all the ways into its code are known",
		[TW_SKIP_RUNS_ON] = "it runs on into the next function",
		[TW_SKIP_CALLS_INSIDE] = "it calls into its own middle",
		[TW_SKIP_NOT_CALLED] = "it is entered by the kernel or the loader, not by a call",
		[TW_SKIP_RESTARTABLE] = "it holds a restartable sequence (rseq)",
		[TW_SKIP_SOME_CALLS] =
			"code that cannot be probed calls it too, so counts are lower bounds",
		[TW_SKIP_CALLS_BY_POINTER] =
			"it may be called through a pointer too, so counts are lower bounds",
	};
	return skip < TW_SKIP_REASONS ? texts[skip] : "a reason that this release does not know";
}

struct __attribute__((packed)) tw_probe_function {
	uint64_t address; // the image's own; 0 for a function of a library, probed at its calls
	uint8_t skip;     // enum tw_skip
};

// --max-overhead took the probes off some functions. Their calls that were open then have no exit.
// A thread that was in the middle of a probe may still record that one event afterwards.
struct tw_probe_drop {
	uint64_t tsc;
};

// Consecutive events of one thread.
struct tw_probe_batch {
	uint64_t until; // TSC up to which the thread is known to have had no further event; or 0
	uint32_t lost_before; // 1 if events are missing between the batch before and this one
	// After a loss: the `sp` of a call that is known to have lasted through it; or 0.
	uint32_t lasting_sp;
};

enum tw_event_kind {
	TW_EVENT_LOST, // the thread was interrupted while writing this event
	// Ends a period in which probe code did housekeeping. `sp` holds its length, in units of
	// TW_PAUSE_TICKS.
	TW_EVENT_PAUSE,
	// Even kinds open a call and odd kinds close one.
	TW_EVENT_ENTRY,
	TW_EVENT_RETURN,
	TW_EVENT_LIBRARY_CALL,
	// Recorded in the caller, so `sp` is 8 above that of the call. It is also recorded after
	// calling a function that may end in a tail call, and then may have no call to close.
	TW_EVENT_LIBRARY_RETURN,
	TW_EVENT_ZONE_BEGIN,
	TW_EVENT_ZONE_END,
	TW_EVENT_LIBRARY_JUMP, // a call into a library whose return may have no probe
	TW_EVENT_TAIL_CALL,    // the function leaves by a jump
	// These two replace a run of whole, short calls, at its first and its last event. The
	// first's `sp` counts the run's events, and the second's its calls that made no other. A
	// pause event between them sums the run's pauses.
	TW_EVENT_THINNED_BEGIN,
	TW_EVENT_THINNED_END,
	// Follows a loss. `sp` counts the events that were lost, and a pause event after it sums
	// their pauses.
	TW_EVENT_OVERWRITTEN,
};

#define TW_PAUSE_TICKS 16

// An event's `site` packs its kind, these flags, and above them its function's number.
#define TW_EVENT_KIND_MASK 0xf
#define TW_EVENT_WATCHED 0x10 // the latency trigger checked this event
#define TW_EVENT_SIGNAL 0x20  // the call is the kernel's entry into a signal handler
#define TW_EVENT_FUNCTION_SHIFT 6
// Function 0 is an empty function for calibration. Each thread calls it periodically, and it calls
// itself once. Those four events measure the probes' overhead at that time and on that core. A
// pause event that covers them follows.
#define TW_SAMPLE_FUNCTION 0
#define TW_MAX_PROBED_FUNCTIONS (1u << 25)

struct tw_probe_event {
	uint64_t tsc;
	uint32_t site;
	uint32_t sp; // the low half of the stack pointer, which points at the return address
};

static inline enum tw_event_kind tw_event_kind(const struct tw_probe_event *event)
{
	return event->site & TW_EVENT_KIND_MASK;
}

static inline uint32_t tw_event_function(const struct tw_probe_event *event)
{
	return event->site >> TW_EVENT_FUNCTION_SHIFT;
}

static inline bool tw_event_closes(const struct tw_probe_event *event)
{
	return event->site & 1;
}

// The stack pointer as it was at the entry of the call that the event opens or closes.
static inline uint32_t tw_event_call_sp(const struct tw_probe_event *event)
{
	return tw_event_kind(event) == TW_EVENT_LIBRARY_RETURN ? event->sp - 8 : event->sp;
}

// The same, except that a zone lies just above the calls in it.
static inline uint32_t tw_event_frame(const struct tw_probe_event *event)
{
	enum tw_event_kind kind = tw_event_kind(event);
	bool is_zone = kind == TW_EVENT_ZONE_BEGIN || kind == TW_EVENT_ZONE_END;
	return tw_event_call_sp(event) + (is_zone ? 4 : 0);
}

// False for the runtime's own events: calibration samples, pauses and losses.
static inline bool tw_event_from_program(const struct tw_probe_event *event)
{
	return tw_event_function(event) != TW_SAMPLE_FUNCTION;
}

#define TW_EVENTS_PER_BATCH 4000 // so that a reader can use them in place

// The durations of all outermost calls of the trigger, less the probes' cost, in picoseconds.
struct tw_histogram {
	uint64_t calls;
	int64_t min, max, mean, stddev;
	int64_t uncertainty; // of a single call's duration
};

// Buckets come in rising order, none is empty, and none is wider than a 64th of its `low` or
// than one tick of the TSC.
struct tw_histogram_bucket {
	int64_t low, high; // low <= duration < high
	uint64_t calls;
};

// A recording has at most one histogram, that of `setup.trigger`. After this call, read its buckets
// with tw_histogram_next until that returns false. The values are untrusted.
static inline bool tw_histogram_read(struct tw_cursor *blob, struct tw_histogram *out)
{
	return tw_probe_read_part(blob, TW_PROBE_HISTOGRAM, out, sizeof(*out));
}

static inline bool tw_histogram_next(struct tw_cursor *blob, struct tw_histogram_bucket *out)
{
	return tw_cursor_read(blob, out, sizeof(*out));
}
