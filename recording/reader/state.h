/* state.h: what is collected while a recording is parsed. Private to recording/reader. */
#pragma once

#include "base/buffer.h"
#include "recording/cache/kernel.h"
#include "recording/format/code.h"
#include "recording/format/kernel_change.h"
#include "recording/reader/contents.h"
#include "recording/reader/events.h"

// Its `name` is that of the image, and its `offset` an index into the parser's `code`.
#define TW_SIDEBAND_CODE UINT32_MAX

// A COMM, FORK or MMAP record, or one of generated code, kept to be replayed in time order.
struct tw_sideband_event {
	uint64_t time, order;
	uint32_t type; // PERF_RECORD_COMM, _FORK or _MMAP, or TW_SIDEBAND_CODE
	int32_t pid, tid, ppid, ptid;
	bool exec; // a COMM from an exec; or a FORK that perf synthesized, which inherits no maps
	const char *name;
	uint64_t start, size, offset;
	struct tw_inode inode;
	struct tw_build_id build_id;
};

// The trace in one AUXTRACE record or one sample.
struct tw_aux_chunk {
	struct tw_piece piece;
	uint64_t offset; // in the AUX buffer, not wrapped
	uint32_t snapshot;
	int32_t tid, cpu;
	bool sampled; // it came inside a sample, and has no offset
};

// Trace was lost at this offset of an AUX buffer.
struct tw_aux_loss {
	int32_t tid, cpu;
	uint64_t offset;
};

// The state of one thread's or one CPU's AUX buffer while its chunks are joined.
struct tw_aux_buffer {
	size_t stream;         // its latest stream's index plus one
	uint64_t end;          // the offset after its latest chunk
	struct tw_piece piece; // of that chunk
};

struct tw_parser {
	struct tw_recording *recording;
	struct tw_perf_attrs events;
	struct tw_perf_sample sample; // of the kernel record that is being parsed
	struct tw_map names;          // from an interned text's hash to its index in `copies`
	uint64_t first, last;         // the earliest and latest time seen, other than 0

	bool has_pt, has_other_trace;
	uint64_t info[TW_INFO_WORDS];
	TW_VEC(struct tw_build_id) build_ids;
	struct tw_map build_id_of_name; // index plus one

	struct tw_map thread_of_tid, space_of_pid;
	TW_VEC(struct tw_sideband_event) changes;
	size_t mappings;
	uint64_t lost_records;

	TW_VEC(struct tw_code_record) code;
	struct tw_map jitdumps; // the names of those that have been looked for
	size_t code_versions, code_bytes;

	struct {
		struct tw_kernel_identity identity;
		TW_VEC(struct tw_kernel_change) changes;
		struct tw_map bpf_code; // from a tw_bpf_function_key to its bytes, or to null
	} kernel;

	TW_VEC(struct tw_aux_chunk) chunks;
	TW_VEC(struct tw_aux_loss) losses;
	TW_VEC(struct tw_aux_buffer) buffers;
	struct tw_map buffer_of_key; // index plus one
	uint64_t next_queue; // in perf's snapshot mode, a lower queue index starts a new snapshot

	struct tw_buffer blob; // the parts so far of a blob that spans records
	uint64_t padding;      // this and `lost_before` describe the next AUXTRACE record
	bool lost_before;
};

void tw_parser_free(struct tw_parser *parser);

// These two return memory that lasts as long as the recording, or null when memory runs out.
// Interning gives equal pointers for equal texts.
const void *tw_parser_copy(struct tw_parser *parser, const void *bytes, size_t len);
const char *tw_parser_intern(struct tw_parser *parser, const char *text);
// Extends the recording's time range to include `time`, unless that is 0.
void tw_parser_add_time(struct tw_parser *parser, uint64_t time);
// Fails if there are already `limit` of `what`.
bool tw_parser_check_limit(const struct tw_parser *parser, size_t count, size_t limit,
			   const char *what, struct tw_error *err);
// Finds or adds a thread. A negative `pid` is unknown. Null on failure.
struct tw_thread *tw_parser_thread(struct tw_parser *parser, int32_t pid, int32_t tid,
				   struct tw_error *err);
// Ends the current snapshot: later trace belongs to the next one.
bool tw_parser_end_snapshot(struct tw_parser *parser, const struct tw_snapshot *snapshot,
			    struct tw_error *err);
