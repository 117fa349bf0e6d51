/* sideband.h: relates packets to the recording's context switches and mappings, by perf time. */
#pragma once

#include "decoder/pt/time/clock.h"
#include "recording/reader/recording.h"

// The perf time at which to look up the thread and the mappings of a resume.
uint64_t tw_sideband_time(const struct tw_recording *recording, const struct tw_clock *clock,
			  const struct tw_packet_time *time);
// The thread whose user code runs on a CPU at such a time; null if the recording does not tell.
const struct tw_thread *tw_thread_on_cpu(const struct tw_recording *recording, int32_t cpu,
					 uint64_t time);
// How many of the switches are at or before a time.
size_t tw_switches_until(const struct tw_switch *switches, size_t count, uint64_t time);
