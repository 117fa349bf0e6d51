// ledger.c: if memory runs out, a mapping goes unlisted, and so merely stays in the process.
#include "collector/ptrace/guardian/ledger.h"

#include <sys/mman.h>
#include <sys/syscall.h>

static void remove_range(struct tw_ledger *ledger, uint64_t start, uint64_t end)
{
	for (size_t i = ledger->mappings.len; i-- > 0;) {
		struct tw_ledger_range old = ledger->mappings.items[i];
		if (old.end <= start || old.start >= end)
			continue;
		ledger->mappings.items[i] = ledger->mappings.items[--ledger->mappings.len];
		struct tw_ledger_range below = old, above = old;
		below.end = start;
		above.start = end;
		if (old.start < start)
			(void)tw_vec_push(&ledger->mappings, below);
		if (old.end > end)
			(void)tw_vec_push(&ledger->mappings, above);
	}
}

// Neighbouring data is merged, so that one munmap frees it. Each block of code keeps its start.
static void add_range(struct tw_ledger *ledger, uint64_t start, uint64_t size, bool executable)
{
	remove_range(ledger, start, start + size);
	tw_vec_each(mapping, &ledger->mappings)
		if (mapping->end == start && !mapping->executable && !executable) {
			mapping->end += size;
			return;
		}
	(void)tw_vec_push(&ledger->mappings,
			  (struct tw_ledger_range){ start, start + size, executable, false });
}

void tw_ledger_add(struct tw_ledger *ledger, const struct tw_syscall *call, int64_t result)
{
	const uint64_t *args = call->args;
	ledger->syscall_instruction = call->instruction;
	if (result < 0)
		return;
	struct tw_ledger_range *known = (struct tw_ledger_range *)tw_ledger_at(ledger, args[0]);
	switch (call->number) {
	case SYS_mmap:
		add_range(ledger, result, args[1], args[2] & PROT_EXEC);
		break;
	case SYS_madvise:
		if (known && args[2] == MADV_DONTFORK)
			known->is_translation = true;
		break;
	case SYS_mremap:
		if (known && known->is_translation) { // that grows in place
			known->end = result + args[2];
			break;
		}
		remove_range(ledger, args[0], args[0] + args[1]);
		add_range(ledger, result, args[2], false);
		break;
	case SYS_munmap:
		remove_range(ledger, args[0], args[0] + args[1]);
		break;
	case SYS_memfd_create:
		(void)tw_vec_push(&ledger->descriptors, (int)result);
		break;
	case SYS_close:
		for (size_t i = ledger->descriptors.len; i-- > 0;)
			if (ledger->descriptors.items[i] == (int)args[0])
				ledger->descriptors.items[i] =
					ledger->descriptors.items[--ledger->descriptors.len];
		break;
	default:
		break;
	}
}

bool tw_ledger_copy(struct tw_ledger *to, const struct tw_ledger *from)
{
	to->syscall_instruction = from->syscall_instruction;
	to->pinned = from->pinned;
	to->still_patched = from->still_patched;
	tw_vec_each(fd, &from->descriptors)
		if (!tw_vec_push(&to->descriptors, *fd))
			return false;
	tw_vec_each(mapping, &from->mappings)
		if (!mapping->is_translation && !tw_vec_push(&to->mappings, *mapping))
			return false;
	tw_map_each(slot, &from->stub_references)
		if (!tw_map_insert(&to->stub_references, slot->key))
			return false;
	return true;
}

void tw_ledger_hand_over(struct tw_ledger *to, struct tw_ledger *from)
{
	to->syscall_instruction = to->syscall_instruction ?: from->syscall_instruction;
	tw_vec_each(fd, &from->descriptors)
		(void)tw_vec_push(&to->descriptors, *fd);
	from->descriptors.len = 0;
	if (from->pinned)
		return;
	tw_vec_each(mapping, &from->mappings)
		(void)tw_vec_push(&to->mappings, *mapping);
	from->mappings.len = 0;
}

void tw_ledger_free(struct tw_ledger *ledger)
{
	tw_vec_free(&ledger->mappings);
	tw_vec_free(&ledger->descriptors);
	tw_map_free(&ledger->stub_references);
}

bool tw_ledger_is_due(const struct tw_ledger *ledger)
{
	return ledger->descriptors.len || (ledger->mappings.len && !ledger->pinned);
}

const struct tw_ledger_range *tw_ledger_at(const struct tw_ledger *ledger, uint64_t address)
{
	tw_vec_each(mapping, &ledger->mappings)
		if (address >= mapping->start && address < mapping->end)
			return mapping;
	return NULL;
}

const struct tw_ledger_range *tw_ledger_code_at(const struct tw_ledger *ledger, uint64_t address)
{
	const struct tw_ledger_range *mapping = tw_ledger_at(ledger, address);
	return mapping && mapping->executable && !mapping->is_translation ? mapping : NULL;
}
