#include "collector/ptrace/guardian/patching.h"

#include "base/cleanup.h"
#include "collector/ptrace/guardian/quiesce.h"
#include "collector/ptrace/guardian/stops.h"

#include <errno.h>
#include <string.h>

#define append(vec, bytes, size) \
	(tw_vec_reserve(vec, (vec)->len + (size) / tw_vec_item_size(vec) + 1) && \
	 (memcpy((vec)->items + (vec)->len, bytes, size), \
	  (vec)->len += (size) / tw_vec_item_size(vec), true))

void tw_staging_free(struct tw_staging *staging)
{
	tw_vec_free(&staging->patches);
	tw_rewrite_free(&staging->rewrite);
	tw_vec_free(&staging->detours);
	tw_vec_free(&staging->ranges);
}

int tw_patching_stage(struct tw_staging *staging, const struct tw_memory *memory,
		      const struct tw_request *request, size_t body)
{
	if (request->kind == TW_REQUEST_STAGE_DETOURS)
		return append(&staging->detours, request->patches, body) ? 0 : ENOMEM;
	if (request->kind == TW_REQUEST_STAGE_RANGES)
		return append(&staging->ranges, request->patches, body) ? 0 : ENOMEM;
	tw_rewrite_add(&staging->rewrite, tw_memory_fd(memory), request->patches,
		       body / sizeof(struct tw_patch));
	return append(&staging->patches, request->patches, body) && !staging->rewrite.failed
		       ? 0
		       : ENOMEM;
}

static struct tw_detours *new_detours(void)
{
	struct tw_detours *detours = calloc(1, sizeof(*detours));
	if (detours)
		detours->users = 1;
	return detours;
}

// Makes all threads of the quiesced memory owe these moves, or none of them.
static bool impose(struct tw_tracer *tracer, struct tw_detours *detours)
{
	if (!detours->by_address.len)
		return true;
	tw_map_each(slot, &tracer->by_tid) {
		struct tw_lwp *tracee = tw_lwp_of(slot);
		if (tracee->memory == tracer->quiesced &&
		    !tw_vec_reserve(&tracee->due, tracee->due.len + 1))
			return false;
	}
	tw_map_each(slot, &tracer->by_tid) {
		struct tw_lwp *tracee = tw_lwp_of(slot);
		if (tracee->memory == tracer->quiesced)
			detours->users += tw_vec_push(&tracee->due, detours);
	}
	return true;
}

// The log of a large program is taken over, as copying it would keep threads waiting for us.
static void log_patches(struct tw_memory *memory, tw_patch_log *patches)
{
	if (memory->log.len) {
		(void)append(&memory->log, patches->items, patches->len * sizeof(*patches->items));
		return;
	}
	tw_patch_log empty = memory->log;
	memory->log = *patches;
	*patches = empty;
}

int tw_patching_commit(struct tw_tracer *tracer, struct tw_memory *memory,
		       struct tw_staging *staging, bool unused, struct tw_pause *pause)
{
	tw_cleanup(tw_detours_release) struct tw_detours *detours = new_detours();
	if (!detours || !tw_vec_reserve(&memory->log, memory->log.len + staging->patches.len))
		return ENOMEM;
	if (staging->rewrite.mismatches)
		return ESTALE;
	detours->by_address.items = tw_take(staging->detours.items);
	detours->by_address.len = staging->detours.len;
	if (!unused)
		tw_quiesce_begin(tracer, memory);
	int error = tw_rewrite_is_current(&staging->rewrite, tw_memory_fd(memory)) ? 0 : ESTALE;
	if (!error && !unused && !impose(tracer, detours))
		error = ENOMEM;
	if (!error) {
		log_patches(memory, &staging->patches);
		error = tw_rewrite_write(&staging->rewrite, tw_memory_fd(memory)) ? 0 : EFAULT;
	}
	if (!unused)
		tw_quiesce_end(tracer, pause);
	return error;
}

static int by_range(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key;
	const struct tw_patch_range *range = item;
	return address < range->start ? -1 : address >= range->end;
}

// With no staging, all are.
static bool is_chosen(const struct tw_staging *staging, const struct tw_patch *patch)
{
	return !staging || (staging->ranges.len &&
			    bsearch(&patch->address, staging->ranges.items, staging->ranges.len,
				    sizeof(struct tw_patch_range), by_range));
}

struct reversal {
	struct tw_tracer *tracer;
	struct tw_memory *memory;
	const struct tw_staging *staging;
	struct tw_rewrite rewrite;
	struct tw_detours *detours;
};

static void reversal_free(struct reversal *reversal)
{
	tw_rewrite_free(&reversal->rewrite);
	tw_detours_release(&reversal->detours);
	tw_memory_release(reversal->memory);
}

static int by_origin(const void *left, const void *right)
{
	return TW_COMPARE(((const struct tw_detour *)left)->from,
			  ((const struct tw_detour *)right)->from);
}

// Inverts the patches, newest first. Threads that stop meanwhile are not kept waiting.
static bool prepare_reversal(struct reversal *reversal)
{
	static struct tw_patch inverses[TW_MAX_PATCHES];
	tw_rewrite_free(&reversal->rewrite);
	tw_detours_release(&reversal->detours);
	struct tw_detours *detours = reversal->detours = new_detours();
	for (size_t left = reversal->memory->log.len; detours && left;) {
		size_t count = 0;
		while (left && count < TW_COUNT(inverses)) {
			const struct tw_patch *patch = &reversal->memory->log.items[--left];
			if (!is_chosen(reversal->staging, patch))
				continue;
			struct tw_detour detour = { patch->address, patch->detour };
			if (detour.to && !tw_vec_push(&detours->by_address, detour))
				return false;
			inverses[count] = *patch;
			memcpy(inverses[count].bytes, patch->original, TW_PATCH_MAX);
			memcpy(inverses[count++].original, patch->bytes, TW_PATCH_MAX);
		}
		tw_rewrite_add(&reversal->rewrite, tw_memory_fd(reversal->memory), inverses, count);
		tw_tracer_poll(reversal->tracer);
	}
	if (detours)
		tw_vec_sort(&detours->by_address, by_origin);
	return detours && !reversal->rewrite.failed;
}

// Leaves the memory quiesced whether it succeeds or not.
static bool reverse(struct reversal *reversal)
{
	reversal->memory->users++;
	bool ready = prepare_reversal(reversal);
	tw_quiesce_begin(reversal->tracer, reversal->memory);
	if (!ready || !tw_rewrite_is_current(&reversal->rewrite, tw_memory_fd(reversal->memory)))
		ready = prepare_reversal(reversal);
	if (!ready || !impose(reversal->tracer, reversal->detours))
		return false;
	// The program may have moved its code, patches and all, to memory that we cannot write.
	return tw_rewrite_write(&reversal->rewrite, tw_memory_fd(reversal->memory));
}

int tw_patching_revert(struct tw_tracer *tracer, struct tw_memory *memory,
		       const struct tw_staging *staging, struct tw_pause *pause)
{
	tw_cleanup(reversal_free) struct reversal reversal = { .tracer = tracer,
							       .memory = memory,
							       .staging = staging };
	bool reversed = reverse(&reversal);
	tw_quiesce_end(tracer, pause);
	if (!reversed)
		return ENOMEM;
	size_t kept = 0;
	tw_vec_each(patch, &memory->log)
		if (!is_chosen(staging, patch))
			memory->log.items[kept++] = *patch;
	memory->log.len = kept;
	return 0;
}

void tw_patching_revert_all(struct tw_tracer *tracer, struct tw_memory *memory)
{
	tw_cleanup(reversal_free) struct reversal reversal = { .tracer = tracer, .memory = memory };
	bool is_patched = memory->log.len;
	if (!is_patched)
		memory->users++;
	bool reversed = !is_patched || reverse(&reversal);
	// Whoever has overwritten a patch may have kept a copy of its jump.
	if (!reversed || reversal.rewrite.mismatches || tw_memory_fd(memory) < 0)
		memory->ledger.pinned = memory->ledger.still_patched = true;
	if (!reversed) // probes that are left are harmless, but an INT3 kills
		tw_map_each(trap, &memory->traps)
			tw_memory_enable_trap(memory, trap->key, false);
	memory->log.len = 0;
	tw_map_each(slot, &tracer->by_tid)
		if (tw_lwp_of(slot)->memory == memory)
			tw_lwp_of(slot)->leaving = true;
	if (is_patched)
		tw_quiesce_end(tracer, NULL);
}
