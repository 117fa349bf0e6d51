#include "decoder/pt/verify.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/wording.h"
#include "decoder/pt/engines/blocks.h"
#include "decoder/pt/flow.h"
#include "image/instruction.h"
#include "recording/cache/objects.h"

#include <string.h>

// Wrong code may return to its caller with packets left over, so a mismatch counts against each
// image that ran within this many calls, returns and other events before it.
enum { SUSPECT_EVENTS = 16 };
// Real CPUs give a few mismatches against the right code too.
#define MAX_MISMATCH_RATE 0.01
// Each one in the kernel costs the user code's stack too, which skipping the kernel would keep.
#define MAX_KERNEL_MISMATCH_RATE 0.001

// What one trial decoding has shown of one image.
struct evidence {
	uint64_t events, mismatches;
	uint64_t blamed_at; // the number of the last mismatch that counted against it
};

struct trial {
	TW_VEC(struct evidence) images; // by the object's index
	struct evidence *recent[SUSPECT_EVENTS];
	uint64_t events, mismatches;
	unsigned last_kind;          // enum tw_branch_kind
	uint64_t return_sites[1024]; // a cache of those that were checked
};

static void free_trial(struct trial *trial)
{
	tw_vec_free(&trial->images);
}

static void blame_recent_images(struct trial *trial)
{
	trial->mismatches++;
	for (size_t i = 0; i < SUSPECT_EVENTS; i++) {
		struct evidence *image = tw_take(trial->recent[i]);
		if (image && image->blamed_at != trial->mismatches) {
			image->blamed_at = trial->mismatches;
			image->mismatches++;
		}
	}
}

// Whether a return may lead to an address: it follows a call, or is where signal handlers return.
static bool is_return_site(const struct tw_view *view, uint64_t address)
{
	enum { SHORTEST_CALL = 2, LONGEST_CALL = 7 };                     // without prefixes
	static const char sigreturn[] = "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"; // mov $15, %rax; syscall
	size_t len;
	const uint8_t *code = tw_code_at(view, address, &len);
	if (!code ||
	    (len >= sizeof(sigreturn) - 1 && !memcmp(code, sigreturn, sizeof(sigreturn) - 1)))
		return true;
	for (size_t size = SHORTEST_CALL; size <= LONGEST_CALL; size++) {
		struct tw_instruction call;
		code = tw_code_at(view, address - size, &len);
		if (code && tw_instruction_decode(code, len, 0, 64, &call) && call.len == size &&
		    (call.kind == TW_INSN_CALL || call.kind == TW_INSN_INDIRECT_CALL))
			return true;
	}
	return false;
}

// A decoder takes any TIP for a return's target, so code that has moved may give no mismatch.
static void weigh_return(struct trial *trial, const struct tw_view *view,
			 const struct tw_branch *branch)
{
	uint64_t *checked = &trial->return_sites[branch->to % TW_COUNT(trial->return_sites)];
	// A retpoline calls, overwrites the return address, and returns to a function.
	bool is_retpoline = trial->last_kind == TW_BRANCH_CALL && branch->instructions == 2;
	if (*checked == branch->to || is_retpoline)
		return;
	if (is_return_site(view, branch->to)) {
		*checked = branch->to;
		return;
	}
	trial->images.items[tw_view_find(view, branch->to)->object->index].mismatches++;
}

static void weigh_batch(struct trial *trial, const struct tw_branch_batch *batch)
{
	const struct tw_mapping *mapping = NULL;
	for (const struct tw_branch *branch = batch->items; branch < batch->items + batch->len;
	     branch++) {
		if (!mapping || branch->from < mapping->start || branch->from >= mapping->end)
			mapping = tw_view_find(batch->view, branch->from);
		if (!mapping)
			continue;
		struct evidence *image = &trial->images.items[mapping->object->index];
		image->events++;
		trial->recent[trial->events++ % SUSPECT_EVENTS] = image;
		if (branch->kind == TW_BRANCH_GAP && branch->gap == TW_GAP_BAD_TRACE) {
			blame_recent_images(trial);
		} else if (branch->kind == TW_BRANCH_RETURN && !tw_is_kernel_address(branch->to)) {
			weigh_return(trial, batch->view, branch);
		}
		trial->last_kind = branch->kind;
	}
}

static bool run_trial(const struct tw_recording *recording, unsigned jobs, struct trial *trial,
		      struct tw_error *err)
{
	tw_cleanup(tw_flow_close) struct tw_flow *flow = NULL;
	if (!tw_flow_open(recording, &(struct tw_decode_options){ .jobs = jobs }, &flow, err))
		return false;
	const struct tw_track_list *tracks = tw_flow_tracks(flow);
	tw_cleanup(tw_vec_free) TW_VEC(struct tw_time_range) ranges = { 0 };
	if (!tw_vec_fill(&trial->images, recording->objects.len) ||
	    !tw_vec_fill(&ranges, tracks->len))
		return tw_fail_memory(err);
	for (size_t i = 0; i < tracks->len; i++)
		ranges.items[i] = (struct tw_time_range){ &tracks->items[i], 0, TW_TIME_MAX, 0 };
	tw_cleanup(tw_flow_cursor_close) struct tw_flow_cursor cursor =
		tw_flow_cursor_open(flow, ranges.items, ranges.len, TW_DETAIL_CALLS, err);
	while (tw_flow_next_track(&cursor))
		for (const struct tw_branch_batch *batch; (batch = tw_flow_next(&cursor));)
			weigh_batch(trial, batch);
	return !cursor.failed;
}

typedef TW_VEC(struct tw_object *) object_list;

// Lists the guesses that fit too badly, callers before callees as far as that is known: in the
// order of loading, but with the vDSO last.
static bool find_suspects(const struct tw_recording *recording, const struct trial *trial,
			  object_list *suspects, struct tw_error *err)
{
	for (int vdso = 0; vdso <= 1; vdso++) {
		tw_vec_each(object, &recording->objects) {
			const struct evidence *image = &trial->images.items[(*object)->index];
			if ((*(*object)->name == '[') == vdso && tw_object_is_guessed(*object) &&
			    (double)image->mismatches > MAX_MISMATCH_RATE * (double)image->events &&
			    !tw_vec_push(suspects, *object))
				return tw_fail_memory(err);
		}
	}
	return true;
}

// Right code shares the blame of the wrong code that it calls. So all suspects are withdrawn, and
// each comes back only if the trace still fits then.
static bool retry_suspects(const struct tw_recording *recording,
			   const struct tw_decode_options *options, const object_list *suspects,
			   struct tw_error *err)
{
	tw_vec_each(suspect, suspects)
		tw_object_withdraw_guess(*suspect, true);
	tw_vec_each(suspect, suspects) {
		tw_cleanup(free_trial) struct trial trial = { 0 };
		tw_cleanup(tw_vec_free) object_list left = { 0 };
		tw_object_withdraw_guess(*suspect, false);
		if (!run_trial(recording, options->jobs, &trial, err) ||
		    !find_suspects(recording, &trial, &left, err))
			return false;
		if (!left.len)
			continue;
		tw_object_withdraw_guess(*suspect, true);
		tw_note(options->notes,
			"the trace does not fit this machine's %s, so it is not used; give the one "
			"that ran with %s",
			(*suspect)->name, TW_IMAGES_SETTING);
	}
	return true;
}

static bool warn_of_guesses(const struct tw_recording *recording, const struct trial *trial,
			    FILE *notes, struct tw_error *err)
{
	enum { MAX_NAMES = 4 };
	tw_cleanup(tw_buffer_free) struct tw_buffer names = { 0 };
	size_t count = 0;
	tw_vec_each(object, &recording->objects)
		if (trial->images.items[(*object)->index].events && tw_object_is_guessed(*object) &&
		    count++ < MAX_NAMES)
			tw_buffer_format(&names, "%s%s", names.len ? ", " : "", (*object)->name);
	if (count > MAX_NAMES)
		tw_buffer_format(&names, " and %zu more", count - MAX_NAMES);
	if (names.failed)
		return tw_fail_memory(err);
	if (count)
		tw_note(notes,
			"%s has no build-id for %s; using this machine's, since the trace fits that "
			"code (perf record --buildid-all, to a file, records the ids)",
			recording->path, (const char *)names.data);
	return true;
}

// A distribution's kernel patches itself in thousands of places, so its vmlinux seldom fits.
static bool verify_vmlinux(const struct tw_recording *recording,
			   const struct tw_decode_options *options, struct tw_error *err)
{
	tw_cleanup(free_trial) struct trial trial = { 0 };
	if (!run_trial(recording, options->jobs, &trial, err))
		return false;
	size_t index = recording->untested_vmlinux->index;
	struct evidence image =
		trial.images.items ? trial.images.items[index] : (struct evidence){ 0 };
	bool fits = (double)image.mismatches <= MAX_KERNEL_MISMATCH_RATE * (double)image.events;
	tw_recording_settle_vmlinux(recording, fits, options->notes);
	return true;
}

bool tw_verify_guessed_images(const struct tw_recording *recording,
			      const struct tw_decode_options *options, struct tw_error *err)
{
	bool has_guesses = tw_object_table_allow_guesses(recording->object_table);
	if (recording->untested_vmlinux && !verify_vmlinux(recording, options, err))
		return false;
	if (!has_guesses)
		return true;
	tw_cleanup(free_trial) struct trial trial = { 0 };
	tw_cleanup(tw_vec_free) object_list suspects = { 0 };
	return run_trial(recording, options->jobs, &trial, err) &&
	       find_suspects(recording, &trial, &suspects, err) &&
	       retry_suspects(recording, options, &suspects, err) &&
	       warn_of_guesses(recording, &trial, options->notes, err);
}
