#include "collector/sampler/stub_origins.h"

#include "base/cleanup.h"
#include "collector/ptrace/stub_table.h"
#include "collector/ptrace/tracee.h"

struct origin_table {
	const struct tw_process *process;
	uint64_t start; // of the block
	uint32_t stubs, count;
	struct tw_stub_point points[];
};

// The program may have overwritten it, so nothing in it is trusted.
static struct origin_table *read_table(const struct tw_process *process,
				       const struct tw_module *block)
{
	struct tw_stub_header header;
	struct tw_error ignored;
	if (!tw_tracee_read(process, block->start, &header, sizeof(header), &ignored) ||
	    header.magic != TW_STUB_MAGIC)
		return NULL;
	size_t bytes = header.point_count * sizeof(struct tw_stub_point);
	tw_cleanup(tw_free) struct origin_table *table =
		bytes < block->end - block->start ? malloc(sizeof(*table) + bytes) : NULL;
	if (!table ||
	    !tw_tracee_read(process, block->start + header.points, table->points, bytes, &ignored))
		return NULL;
	*table = (struct origin_table){ process, block->start, header.stubs, header.point_count };
	return tw_take(table);
}

// Null if it cannot be read.
static const struct origin_table *table_of(struct tw_stub_origins *origins,
					   const struct tw_process *process,
					   const struct tw_module *block)
{
	uint64_t *slot = tw_map_insert(&origins->tables, (uintptr_t)block);
	struct origin_table *table = slot ? (struct origin_table *)(uintptr_t)*slot : NULL;
	if (!slot || (table && table->process == process && table->start == block->start))
		return table;
	free(table);
	table = read_table(process, block);
	*slot = (uintptr_t)table;
	return table;
}

void tw_stub_origins_read(struct tw_stub_origins *origins, const struct tw_process *process)
{
	// A block may have been replaced by another at the same address.
	tw_stub_origins_forget(origins, process);
	tw_vec_each(module, &process->modules)
		if ((*module)->injected)
			table_of(origins, process, *module);
}

void tw_stub_origins_forget(struct tw_stub_origins *origins, const struct tw_process *process)
{
	tw_cleanup(tw_vec_free) TW_VEC(uint64_t) keys = { 0 };
	tw_map_each(slot, &origins->tables) {
		struct origin_table *table = (struct origin_table *)(uintptr_t)slot->value;
		if ((!table || table->process == process) && tw_vec_push(&keys, slot->key))
			free(table);
	}
	tw_vec_each(key, &keys)
		tw_map_remove(&origins->tables, *key);
}

void tw_stub_origins_free(struct tw_stub_origins *origins)
{
	tw_map_each(slot, &origins->tables)
		free((struct origin_table *)(uintptr_t)slot->value);
	tw_map_free(&origins->tables);
}

uint64_t tw_stub_origin(struct tw_stub_origins *origins, const struct tw_process *process,
			uint64_t address)
{
	const struct tw_module *block = tw_process_module_at(process, address);
	if (!block || !block->injected)
		return address;
	const struct origin_table *table = table_of(origins, process, block);
	uint64_t offset = address - block->start;
	if (!table || offset < table->stubs)
		return 0;
	size_t low = 0;
	for (size_t high = table->count; low < high;) {
		size_t middle = (low + high) / 2;
		if (table->points[middle].offset <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? block->start + (int64_t)table->points[low - 1].origin : 0;
}
