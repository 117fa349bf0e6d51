/* guess.c: finds functions in code that neither a symbol nor an unwind entry describes. */
#include "image/elf/code.h"
#include "image/symbols/table.h"

// Decoding costs about 30 ms a MiB.
enum { MAX_BYTES_SWEPT = 8 << 20 };

static bool add_start(const struct tw_symbol_table *table, uint64_t address, tw_addresses *found)
{
	const struct tw_symbol *symbol = tw_symbol_table_at(table, address);
	return !symbol || !symbol->guessed || symbol->address == address ||
	       tw_vec_push(found, address);
}

static bool add_callees(const struct tw_image *image, const struct tw_symbol_table *table,
			tw_addresses *found)
{
	size_t swept = 0;
	tw_vec_each(symbol, &table->symbols) {
		if (!symbol->guessed || !symbol->unnamed || symbol->kind != TW_SYMBOL_FUNCTION)
			continue;
		struct tw_instruction insn;
		for (uint64_t at = symbol->address;
		     at - symbol->address < symbol->size && swept < MAX_BYTES_SWEPT;
		     at += insn.len, swept += insn.len) {
			if (!tw_image_instruction(image, at, &insn))
				insn = (struct tw_instruction){ .len = 1 };
			if (insn.kind == TW_INSN_CALL && insn.target != at + insn.len &&
			    !add_start(table, insn.target, found))
				return false;
		}
	}
	return true;
}

// The constructor and the destructor that gcc adds to every file have no unwind entries.
static bool add_array_entries(const struct tw_image *image, const struct tw_symbol_table *table,
			      uint32_t section_type, tw_addresses *found)
{
	struct tw_section section;
	if (!tw_elf_section_of_type(&image->elf, section_type, &section))
		return true;
	struct tw_cursor list = tw_image_cursor(image, section.header.sh_addr);
	list.len = TW_MIN(list.len, section.header.sh_size);
	while (tw_cursor_left(&list) >= tw_image_word_size(image))
		if (!add_start(table, tw_cursor_le(&list, tw_image_word_size(image)), found))
			return false;
	return true;
}

// Splits symbols at `cuts`, which are sorted and unique. Works backwards, so that each moves once.
static bool split(struct tw_symbol_table *table, const tw_addresses *cuts)
{
	size_t whole = table->symbols.len, cut = cuts->len;
	if (!tw_vec_fill(&table->symbols, whole + cut))
		return false;
	struct tw_symbol *symbols = table->symbols.items;
	while (cut > 0) {
		struct tw_symbol *last = &symbols[whole - 1], piece = *last;
		size_t to = whole + cut - 1;
		if (cuts->items[cut - 1] > last->address) {
			piece = (struct tw_symbol){ .address = cuts->items[--cut],
						    .kind = last->kind,
						    .unnamed = true,
						    .guessed = true };
			piece.size = last->address + last->size - piece.address;
			last->size -= piece.size;
		} else {
			whole--;
		}
		piece.owner = (uint32_t)to;
		symbols[to] = piece;
	}
	return true;
}

bool tw_guess_functions(const struct tw_image *image, struct tw_symbol_table *table)
{
	tw_cleanup(tw_vec_free) tw_addresses found = { 0 };
	if (!add_callees(image, table, &found) ||
	    !add_array_entries(image, table, SHT_INIT_ARRAY, &found) ||
	    !add_array_entries(image, table, SHT_FINI_ARRAY, &found))
		return false;
	tw_sort_unique(&found);
	return split(table, &found);
}
