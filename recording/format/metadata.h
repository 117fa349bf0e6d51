/* metadata.h: the facts about a run that the writer stores and the reader returns.
 *
 * "Perf time" is the time in perf records, in nanoseconds. For a source without `has_time` it is
 * the number of instructions executed so far in the whole recording, from 1. */
#pragma once

#include "image/registers.h"
#include "recording/format/sampling.h"

enum tw_source { TW_SOURCE_PT, TW_SOURCE_STEP, TW_SOURCE_PROBE };

// What a source's recordings hold. Code that reads them tests these, never the source itself.
struct tw_source_caps {
	const char *name;
	bool has_branches; // PT packets: every branch, and so instruction counts
	bool has_time;     // the clock is the TSC; otherwise it counts instructions
	bool patches_code; // calls are timed by probes, which add overhead and may skip functions
	bool defers_tips;  // a TIP may come after TNT bits of later branches (SDM: "Deferred TIPs")
	bool traces_kernel; // it can follow a thread into ring 0
};

const struct tw_source_caps *tw_source_caps(enum tw_source source);
const char *tw_source_name(enum tw_source source);

// perf time = zero + (TSC * mult >> shift), modulo 2^64.
struct tw_time_conv {
	uint64_t zero;
	uint32_t mult; // 0: the TSC's rate is unknown
	uint16_t shift;
};

static inline uint64_t tw_perf_time(const struct tw_time_conv *conv, uint64_t tsc)
{
	return conv->zero + (uint64_t)((unsigned __int128)tsc * conv->mult >> conv->shift);
}

struct tw_time_conv tw_time_conv_for_hz(uint64_t tsc_hz);

// How PT was set up. A zero ratio or family is unknown.
struct tw_pt_setup {
	uint16_t family;
	uint8_t model, stepping;
	bool tsc, mtc, cyc, noretcomp;
	bool kernel; // ring 0 was traced too
	uint8_t mtc_period, cyc_threshold, psb_period;
	uint8_t nonturbo_ratio;
	uint32_t tsc_ratio_n, tsc_ratio_d; // TSC ticks to crystal ticks
	bool follows_kernel; // the reader has the kernel's code; otherwise ring 0 is skipped
	bool filtered;       // an address filter was set
};

struct tw_setup {
	enum tw_source source;
	struct tw_time_conv conv;
	struct tw_pt_setup pt;
	uint64_t buffer_bytes; // ring buffer size per thread; 0 if the whole run was streamed
	const char *command;   // as typed; may be null
	const char *trigger;   // FUNC as typed; may be null
	struct tw_sampling sampling;
};

// Why a snapshot was taken. These numbers are stored in recordings.
enum tw_reason {
	TW_REASON_UNKNOWN, // recorded by another tool
	TW_REASON_TRIGGER, // a call returned
	TW_REASON_ENTRY,   // an address was reached
	TW_REASON_REGION,
	TW_REASON_SLOW,    // a call took longer than the threshold
	TW_REASON_TYPICAL, // ordinary calls, kept to compare a slow one with
	TW_REASON_MARKER,
	TW_REASON_INTERVAL,
	TW_REASON_SIGNAL,
	TW_REASON_DURATION,
	TW_REASON_EXIT,
	TW_REASON_CRASH,
	TW_REASON_FULL,
};

const char *tw_reason_name(enum tw_reason reason);

// The thread and perf time of a record, as in perf's sample_id. State that was already in place
// when recording began has time 0.
struct tw_stamp {
	int32_t pid, tid;
	uint64_t time;
};

struct tw_snapshot {
	enum tw_reason reason;
	int32_t pid, tid;  // the thread that hit the trigger; 0 for none
	uint64_t time;     // perf time of the trigger
	uint64_t wall_ns;  // the same on CLOCK_REALTIME; 0: unknown
	uint64_t address;  // run-time address of the trigger's entry, or of the line; 0 for none
	uint64_t duration; // of the trigger call, in ns or instructions; 0: unknown
	uint64_t off_cpu;  // the part of that which --on-cpu leaves out; not stored
	uint64_t args[TW_CALL_ARGS]; // the registers at the call's entry
	uint64_t ret;                // RAX at its return
	bool has_args; // the first two, which is all that markers have and that 0.1.0 kept
	bool has_all_args, has_ret;
	const char *captured; // "EXPR=VALUE|EXPR=VALUE", which is untrusted; or null
};

static inline unsigned tw_snapshot_arg_count(const struct tw_snapshot *snapshot)
{
	return snapshot->has_all_args ? TW_CALL_ARGS : snapshot->has_args ? 2 : 0;
}

// What --slower-than and --slowest judge the trigger call by.
static inline uint64_t tw_judged_duration(const struct tw_snapshot *snapshot)
{
	return snapshot->duration - snapshot->off_cpu;
}

// An interval, in perf time, during which tickwise itself kept a thread stopped.
struct tw_hold {
	int32_t tid;
	uint64_t start, end;
};

// Blobs are data that recording/ stores without interpreting. These numbers are stored in
// recordings.
enum tw_blob_kind {
	TW_BLOB_PROBE_SETUP = 1, // recording/format/probe.h lays out these three
	TW_BLOB_PROBE_EVENTS,
	TW_BLOB_HISTOGRAM,
	TW_BLOB_KERNEL_EVENTS, // and sampling.h these two
	TW_BLOB_FAULTED_MEMORY,
	TW_BLOB_CODE,     // code.h
	TW_BLOB_SUMMARY,  // summary_page.h
	TW_BLOB_KCORE_ID, // the content id of the kernel's text, which is in the build-id cache
};

// A blob of up to this size fits one record and is read in place; a larger one is copied.
#define TW_BLOB_IN_PLACE 65280
