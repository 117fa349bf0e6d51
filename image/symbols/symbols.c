/* symbols.c: builds an image's table of symbols on first use, and answers from it. */
#include "image/symbols/symbols.h"

#include "image/elf/debug_file.h"
#include "image/elf/eh_frame.h"
#include "image/elf/relocations.h"
#include "image/symbols/demangle.h"
#include "image/symbols/go_names.h"
#include "image/symbols/match.h"
#include "image/symbols/name_syntax.h"
#include "image/symbols/table.h"

// Merges `more` into `candidates`. Both are sorted.
static bool merge(tw_symbol_candidates *candidates, const tw_symbol_candidates *more)
{
	size_t mine = candidates->len, theirs = more->len;
	if (!tw_vec_fill(candidates, mine + theirs))
		return false;
	while (theirs > 0) {
		struct tw_symbol_candidate *to = &candidates->items[mine + theirs - 1];
		if (mine > 0 &&
		    candidates->items[mine - 1].address > more->items[theirs - 1].address)
			*to = candidates->items[--mine];
		else
			*to = more->items[--theirs];
	}
	return true;
}

static bool add_fde_candidates(struct tw_image *image, tw_symbol_candidates *candidates)
{
	const tw_fdes *frames = tw_image_fdes(image);
	if (!tw_vec_reserve(candidates, frames->len))
		return false;
	tw_vec_each(frame, frames) {
		struct tw_symbol_candidate candidate = { .address = frame->start,
							 .size = frame->end - frame->start,
							 .source = TW_CANDIDATE_FRAME };
		// A signal trampoline's FDE starts a byte early, since unwinders look up the return
		// address minus one.
		if (!frame->signal &&
		    tw_image_region_at(image, frame->start)->kind != TW_SYMBOL_PLT &&
		    !tw_vec_push(candidates, candidate))
			return false;
	}
	return true;
}

// Returns the end of the text, past its NUL. With printf, naming a function would cost as much as
// finding it.
static char *put_hex(char *out, uint64_t value)
{
	for (int shift = (63 - __builtin_clzll(value | 1)) / 4 * 4; shift >= 0; shift -= 4)
		*out++ = "0123456789abcdef"[value >> shift & 15];
	*out++ = '\0';
	return out;
}

static bool name_by_address(struct tw_image *image, struct tw_symbol_table *table)
{
	const char *file = basename(image->name);
	size_t file_len = strnlen(file, 255), room = file_len + sizeof("+0x") + 16, count = 0;
	tw_vec_each(symbol, &table->symbols)
		count += symbol->unnamed;
	char *names = malloc(count * room + 1);
	if (!names || !tw_vec_push(&image->texts, names)) {
		free(names);
		return false;
	}
	tw_vec_each(symbol, &table->symbols) {
		if (symbol->unnamed) {
			symbol->name = names;
			names = put_hex(stpcpy(mempcpy(names, file, file_len), "+0x"),
					symbol->address);
		}
	}
	return true;
}

static bool build_from_elf(struct tw_image *image, struct tw_symbol_table *table)
{
	tw_cleanup(tw_vec_free) tw_symbol_candidates candidates = { 0 };
	tw_cleanup(tw_vec_free) tw_symbol_candidates others = { 0 };
	tw_cleanup(tw_vec_free) tw_symbol_candidates frames = { 0 };
	struct tw_symbol_candidate entry = { .address = image->entry,
					     .source = TW_CANDIDATE_GUESS };
	if (!tw_add_elf_candidates(image, &candidates, &table->stripped) ||
	    !tw_add_go_candidates(image, &candidates))
		return false;
	tw_vec_sort_by_address(&candidates);
	if (!tw_add_plt_candidates(image, &candidates, &others) || !tw_vec_push(&others, entry))
		return false;
	tw_vec_sort_by_address(&others);
	return add_fde_candidates(image, &frames) && merge(&frames, &others) &&
	       merge(&candidates, &frames) && tw_build_symbol_ranges(image, &candidates, table) &&
	       tw_guess_functions(image, table) && tw_link_ifuncs(image, table) &&
	       tw_link_cold_parts(image, table) && tw_link_block_sections(image, table) &&
	       name_by_address(image, table);
}

static bool build_from_kallsyms(struct tw_image *image, struct tw_symbol_table *table)
{
	tw_cleanup(tw_vec_free) tw_symbol_candidates candidates = { 0 };
	return tw_add_kernel_candidates(image, &candidates) &&
	       tw_build_symbol_ranges(image, &candidates, table) &&
	       tw_link_cold_parts(image, table) && name_by_address(image, table);
}

static bool build(struct tw_image *image, struct tw_symbol_table *table)
{
	if (!(image->raw.size       ? tw_build_generated_symbol(image, table)
	      : image->kernel.bytes ? build_from_kallsyms(image, table)
				    : build_from_elf(image, table)))
		return false;
	tw_mark_go_functions(image, table);
	table->display_names = calloc(table->symbols.len + 1, sizeof(*table->display_names));
	return table->display_names;
}

static void free_table(void *data)
{
	struct tw_symbol_table *table = data;
	tw_vec_free(&table->symbols);
	tw_vec_free(&table->aliases);
	free(table->display_names);
}

static void read_table(struct tw_image *image, void *data)
{
	if (build(image, data))
		return;
	free_table(data);
	tw_note(image->search->notes, "out of memory for the symbols of %s", image->name);
}

static const struct tw_symbol_table *table_of(struct tw_image *image)
{
	static const struct tw_lazy_reader reader = { TW_LAZY_SYMBOLS,
						      sizeof(struct tw_symbol_table), read_table,
						      free_table };
	static const struct tw_symbol_table none;
	const struct tw_symbol_table *table = tw_image_table(image, &reader);
	return table ? table : &none;
}

const struct tw_symbol *tw_image_symbols(struct tw_image *image, uint32_t *count)
{
	const struct tw_symbol_table *table = table_of(image);
	if (count)
		*count = (uint32_t)table->symbols.len;
	return table->symbols.items;
}

uint32_t tw_image_symbol_at(struct tw_image *image, uint64_t address)
{
	const struct tw_symbol_table *table = table_of(image);
	const struct tw_symbol *symbol = tw_symbol_table_at(table, address);
	return symbol ? (uint32_t)(symbol - table->symbols.items) : TW_NO_SYMBOL;
}

const char *tw_image_function_in_slot(struct tw_image *image, uint64_t slot)
{
	struct tw_relocation target;
	if (!tw_got_slot(image, slot, &target))
		return NULL;
	if (target.symbol)
		return target.symbol;
	const struct tw_symbol *symbol = tw_symbol_table_at(table_of(image), target.address);
	return symbol ? symbol->name : NULL;
}

static const char *display_name(struct tw_image *image, const struct tw_symbol *symbol)
{
	if (symbol->kind == TW_SYMBOL_STUB)
		return "[tickwise stub]";
	if (symbol->unnamed)
		return symbol->name;
	size_t len = image->raw.size || symbol->is_go ? strlen(symbol->name)
						      : tw_name_unversioned_len(symbol->name);
	const char *suffix = symbol->resolver                ? "@resolver"
			     : symbol->kind == TW_SYMBOL_PLT ? symbol->name + len
							     : "";
	tw_cleanup(tw_free) char *demangled = tw_demangle(symbol->name, len);
	if (demangled)
		return tw_image_own_string(image, tw_asprintf("%s%s", demangled, suffix));
	if (strcmp(symbol->name + len, suffix) == 0)
		return symbol->name;
	return tw_image_own_string(image, tw_asprintf("%.*s%s", (int)len, symbol->name, suffix));
}

const char *tw_image_symbol_name(struct tw_image *image, uint32_t symbol)
{
	const struct tw_symbol_table *table = table_of(image);
	if (symbol >= table->symbols.len)
		return "[unknown]";
	const char *name =
		atomic_load_explicit(&table->display_names[symbol], memory_order_acquire);
	if (name)
		return name;
	tw_image_guard(image);
	if (!table->display_names[symbol])
		table->display_names[symbol] = display_name(image, &table->symbols.items[symbol]);
	if (table->symbols.items[symbol].unnamed && table->stripped && image->name[0] == '/')
		tw_debug_file_warn(image, "is stripped, so some functions are named by address");
	return table->display_names[symbol];
}

static bool has_name(const struct tw_symbol_table *table, const struct tw_symbol *symbol,
		     const char *func)
{
	if (tw_name_matches(symbol->name, func) ||
	    (symbol->is_go && tw_go_name_matches(symbol->name, func)))
		return true;
	// A glob sees only the name that is shown.
	if (tw_func_is_glob(func))
		return false;
	for (size_t i = tw_vec_count_up_to(&table->aliases, symbol->address);
	     i-- > 0 && table->aliases.items[i].address == symbol->address;)
		if (tw_name_matches(table->aliases.items[i].name, func))
			return true;
	return false;
}

// For a name such as "tan@plt", whose suffix `func` must have too.
static bool stub_matches(const char *name, const char *func)
{
	const char *suffix = tw_name_stub_suffix(name), *typed_suffix = tw_name_stub_suffix(func);
	if (!*suffix || strcmp(suffix, typed_suffix) != 0)
		return strcmp(name, func) == 0;
	tw_cleanup(tw_free) char *target = strndup(name, (size_t)(suffix - name));
	tw_cleanup(tw_free) char *typed = strndup(func, (size_t)(typed_suffix - func));
	return target && typed && tw_name_matches(target, typed);
}

static bool symbol_matches(struct tw_image *image, uint32_t index, const char *func)
{
	const struct tw_symbol_table *table = table_of(image);
	if (index >= table->symbols.len)
		return false;
	const struct tw_symbol *symbol = &table->symbols.items[index];
	if (func[0] == '0' && (func[1] == 'x' || func[1] == 'X')) {
		char *end;
		uint64_t address = strtoull(func, &end, 16);
		return *end == '\0' &&
		       address - symbol->address < (image->is_library ? 1 : symbol->size);
	}
	if (symbol->resolver || (symbol->kind == TW_SYMBOL_PLT && strchr(func, '@')))
		return symbol->unnamed ? strcmp(symbol->name, func) == 0
				       : stub_matches(tw_image_symbol_name(image, index), func);
	return has_name(table, symbol, func) ||
	       (symbol->owner != index &&
		has_name(table, &table->symbols.items[symbol->owner], func));
}

bool tw_image_symbol_matches(struct tw_image *image, uint32_t index, const char *func)
{
	if (!strstr(func, TW_FUNC_SEPARATOR))
		return symbol_matches(image, index, func);
	tw_cleanup(tw_free) char *list = strdup(func);
	for (char *rest = list, *one; (one = tw_func_next(&rest));)
		if (symbol_matches(image, index, one))
			return true;
	return false;
}
