/* steps.h: the steps of reading a recording, which parse.c runs.
 *
 * Records come in no useful order. So one scan hands each to the tw_parse function for its type,
 * which collects it, and afterwards the tw_finalize functions sort and join what was collected. */
#pragma once

#include "recording/reader/state.h"

void tw_parse_auxtrace_info(struct tw_parser *parser, struct tw_raw_record *record);
bool tw_parse_feature(struct tw_parser *parser, struct tw_raw_record *record, struct tw_error *err);
bool tw_parse_private(struct tw_parser *parser, struct tw_raw_record *record, struct tw_error *err);
bool tw_parse_sideband(struct tw_parser *parser, struct tw_raw_record *record,
		       struct tw_error *err);
bool tw_is_sampled_event(const struct tw_parser *parser, const struct tw_raw_record *record);
bool tw_parse_sampled_event(struct tw_parser *parser, struct tw_raw_record *record,
			    struct tw_error *err);
bool tw_parse_auxtrace(struct tw_parser *parser, struct tw_raw_record *record,
		       struct tw_error *err);
bool tw_parse_aux_sample(struct tw_parser *parser, struct tw_error *err);
bool tw_parse_aux(struct tw_parser *parser, struct tw_raw_record *record, struct tw_error *err);
bool tw_parse_kernel_mmap(struct tw_parser *parser, const struct tw_sideband_event *mapped,
			  struct tw_error *err);
void tw_parse_kernel_build_id(struct tw_parser *parser, const char *name, struct tw_build_id id);
bool tw_parse_kernel_change(struct tw_parser *parser, struct tw_raw_record *record,
			    struct tw_error *err);
bool tw_parse_kernel_function(struct tw_parser *parser, const char *image,
			      const struct tw_code_record *record, struct tw_error *err);
bool tw_parse_bpf_programs(struct tw_parser *parser, struct tw_cursor table, struct tw_error *err);
uint64_t tw_bpf_function_key(uint64_t address, uint64_t size);
// After the scan and tw_finalize_setup.
bool tw_parse_code(struct tw_parser *parser, FILE *notes, struct tw_error *err);

bool tw_finalize_setup(struct tw_parser *parser, struct tw_error *err);
// Ends the snapshot that perf, or a killed recorder, left open.
bool tw_finalize_snapshots(struct tw_parser *parser, struct tw_error *err);
bool tw_finalize_streams(struct tw_parser *parser, struct tw_error *err);
bool tw_finalize_kernel_events(struct tw_parser *parser, struct tw_error *err);
bool tw_replay_code(struct tw_parser *parser, struct tw_space *space, const char *image,
		    const struct tw_code_record *record, struct tw_error *err);
// The kernel's code differs from a process's in two ways: what is loaded or written takes effect
// over an image too, and a function may be loaded with null bytes, for later writes to fill.
bool tw_replay_kernel_code(struct tw_parser *parser, struct tw_space *space, const char *image,
			   const struct tw_code_record *record, struct tw_error *err);
// This sorts the threads, so it comes after all that look one up.
bool tw_finalize_threads(struct tw_parser *parser, struct tw_error *err);
// Says what a vmlinux lacks.
void tw_note_vmlinux(FILE *notes);
// After all address spaces are built.
bool tw_finalize_kernel(struct tw_parser *parser, FILE *notes, struct tw_error *err);
bool tw_finalize_summary(struct tw_parser *parser, FILE *notes, struct tw_error *err);

// The steps of tw_finalize_threads, for records that come in order. The change's thread must be
// known.
bool tw_replay_change(struct tw_parser *parser, const struct tw_sideband_event *change,
		      struct tw_error *err);
// Finds or adds a process's address space. Null on failure.
struct tw_space *tw_replay_space(struct tw_parser *parser, int32_t pid, struct tw_error *err);
