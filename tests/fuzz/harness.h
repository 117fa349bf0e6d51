/* harness.h: what the fuzz targets share. Each takes bytes, and aborts if they break a promise. */
#pragma once

#include "base/cursor.h"
#include "recording/writer/writer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

#define tw_fuzz_require(condition) ((condition) ? (void)0 : tw_fuzz_fail(#condition))
_Noreturn void tw_fuzz_fail(const char *broken);

// Reads a file with these bytes: checks its timeline, and runs the command that its last byte
// picks.
void tw_fuzz_read_bytes(const uint8_t *data, size_t len);

// The thread of a recording that a target makes.
extern const struct tw_stamp tw_fuzz_thread;
// Begins a recording of the program that $TICKWISE_FUZZ_PROGRAM names.
struct tw_writer *tw_fuzz_begin(const struct tw_setup *setup);
void tw_fuzz_end_snapshot(struct tw_writer *writer, uint64_t time);
// Finishes it, and reads it likewise.
void tw_fuzz_read_written(struct tw_writer *writer, uint8_t pick);
