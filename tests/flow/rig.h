/* rig.h: recordings that exist only in memory, and what decoding them gives. */
#pragma once

#include "tests/encoder/cpu.h"
#include "tests/support/unit.h"

struct rig_object {
	struct tw_object object;
	struct tw_image *image;
};

enum { RIG_THREADS = 4, RIG_CPUS = 2, RIG_FIRST_TID = 100 };

// All its threads share one address space.
struct rig {
	struct tw_recording recording;
	struct tw_space *space;
	struct rig_object objects[4];
	size_t object_count;
};

void rig_init(struct rig *rig, const struct tw_setup *setup);
void rig_free(struct rig *rig);
// With null `code`, the image is missing.
struct tw_object *rig_map(struct rig *rig, uint64_t time, uint64_t address, const void *code,
			  size_t len);
// A thread's stream if `cpu` is -1. Its bytes are not copied.
struct tw_stream *rig_stream(struct rig *rig, uint32_t snapshot, int32_t cpu);
void rig_add_piece(struct tw_stream *stream, const uint8_t *bytes, size_t len, bool lost_before);
void rig_switch(struct rig *rig, struct tw_switch record);

struct decoded {
	tw_truth branches; // with times that count from perf time `origin`, as the simulator's do
	struct tw_totals totals;
	struct tw_track track;
};

typedef TW_VEC(struct decoded) decoded_tracks;

struct rig_request {
	enum tw_engine engine;
	enum tw_detail detail;
	unsigned jobs;
	uint64_t origin;
	tw_time from, until; // from `origin`; an `until` of 0 is the end
	FILE *notes;
};

// Also checks what flow.h promises of any walk.
decoded_tracks rig_decode(struct rig *rig, struct rig_request request);
void rig_free_decoded(decoded_tracks *tracks);
// Decodes every branch with the fast engine, and checks that no other engine, detail or number of
// jobs disagrees.
decoded_tracks rig_decode_every_way(struct rig *rig, uint64_t origin);

// Asserts the same control flow as the ground truth, and each true time within its bounds.
void assert_matches_truth(const struct tw_branch *branches, const struct tw_branch *truth,
			  size_t count);
void assert_all_match_truth(const tw_truth *branches, const tw_truth *truth);
