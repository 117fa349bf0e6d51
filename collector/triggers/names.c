#include "collector/triggers/names.h"

#include "base/cleanup.h"
#include "base/suggest.h"
#include "image/dwarf/source.h"
#include "image/elf/elf_file.h"
#include "image/symbols/zones.h"

#include <string.h>

enum { CALLERS_SHOWN = 5 };

static bool list_wanted(struct tw_names *names)
{
	const struct tw_record_options *options = names->session->options;
	const char *given[] = { tw_followed_function(options), options->trigger_entry };
	for (size_t i = 0; i < TW_COUNT(given); i++) {
		if (!given[i] || names->lists[i])
			continue;
		if (!(names->lists[i] = strdup(given[i])))
			return false;
		for (char *rest = names->lists[i], *text; (text = tw_func_next(&rest));)
			if (!tw_vec_push(&names->wanted,
					 (struct tw_wanted_name){ .text = text, .at_entry = i }))
				return false;
	}
	return true;
}

static bool has_trigger(const tw_sites *sites)
{
	tw_vec_each(site, sites)
		if (site->roles & (TW_SITE_CALL | TW_SITE_OPEN | TW_SITE_ENTRY | TW_SITE_LINE))
			return true;
	return false;
}

static bool is_line(const char *name)
{
	uint32_t line;
	return tw_split_line(name, &line) > 0;
}

// Lists the other functions into which FUNC was inlined. The list stays empty if there are none.
static void list_inliners(struct tw_image *image, const char *func, struct tw_buffer *list)
{
	tw_cleanup(tw_vec_free) tw_addresses entries = { 0 };
	tw_cleanup(tw_map_free) struct tw_map callers = { 0 };
	struct tw_error ignored;
	if (is_line(func) || !tw_image_has_debug_info(image) ||
	    !tw_image_find_inlined(image, func, &entries, &ignored))
		return;
	tw_vec_each(entry, &entries) {
		uint32_t symbol = tw_image_symbol_at(image, *entry);
		if (symbol == TW_NO_SYMBOL || tw_map_find(&callers, symbol) ||
		    tw_image_symbol_matches(image, symbol, func) ||
		    !tw_map_set(&callers, symbol, 1))
			continue;
		if (callers.len <= CALLERS_SHOWN)
			tw_buffer_format(list, "%s%.100s", list->len ? ", " : "",
					 tw_image_symbol_name(image, symbol));
	}
	if (callers.len > CALLERS_SHOWN)
		tw_buffer_format(list, " and %zu more", callers.len - CALLERS_SHOWN);
}

// `all` has the sites of every name, so with several, each needs a search of its own.
static bool look_for(struct tw_names *names, struct tw_wanted_name *name,
		     const struct tw_module *module, const tw_sites *all, struct tw_error *err)
{
	struct tw_record_options alone = { .trigger = name->at_entry ? NULL : name->text,
					   .trigger_entry = name->at_entry ? name->text : NULL };
	tw_cleanup(tw_vec_free) tw_sites own = { 0 };
	bool several = names->wanted.len > 1;
	if (several && has_trigger(all) &&
	    !tw_sites_find(module->image, module->is_program, &alone, &own, err))
		return false;
	if (!has_trigger(several ? &own : all))
		return true;
	name->found = true;
	tw_cleanup(tw_buffer_free) struct tw_buffer callers = { 0 };
	list_inliners(module->image, name->text, &callers);
	if (callers.len)
		tw_note(names->session->notes,
			"%s is also inlined into %s; those copies will be missed", name->text,
			(char *)callers.data);
	return true;
}

const tw_sites *tw_names_search(struct tw_names *names, const struct tw_module *module,
				struct tw_error *err)
{
	const uint64_t *index = tw_map_find(&names->index_of, (uintptr_t)module->image);
	if (index)
		return &names->sites.items[*index];
	if (!list_wanted(names) || !tw_vec_push(&names->sites, (tw_sites){ 0 }) ||
	    !tw_map_set(&names->index_of, (uintptr_t)module->image, names->sites.len - 1)) {
		(void)tw_fail_memory(err);
		return NULL;
	}
	tw_sites *sites = tw_vec_last(&names->sites);
	if (!tw_sites_find(module->image, module->is_program, names->session->options, sites, err))
		return NULL;
	tw_vec_each(name, &names->wanted)
		if (!look_for(names, name, module, sites, err))
			return NULL;
	bool resolved = tw_values_resolve(&names->values, module->image, sites, err) &&
			(!names->checked || tw_values_check(&names->values, false, err));
	return resolved ? sites : NULL;
}

static void suggest_from(struct tw_image *image, struct tw_suggestions *near)
{
	uint32_t count;
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	for (uint32_t i = 0; i < count; i++) {
		if (symbols[i].kind != TW_SYMBOL_FUNCTION || symbols[i].unnamed)
			continue;
		const char *name = tw_image_symbol_name(image, i);
		tw_suggest(near, tw_zone_marked(name, TW_ZONE_BEGINS) ?: name);
	}
}

// Returns whether the remedy offers near matches.
static bool explain_missing(const struct tw_process *process, const struct tw_module *program,
			    const char *name, struct tw_error *err)
{
	const char *where = program ? program->name : "the program";
	if (is_line(name)) {
		tw_error_set(
			err, TW_NOT_FOUND,
			!program || !program->image || tw_image_has_debug_info(program->image)
				? "choose a line that has a statement, in code that has debug info"
			: tw_image_may_lack_g(program->image)
				? "build with -g, and choose a line that has a statement"
				: "put its debug file beside it, or install its debug package",
			"%s and its libraries have no code for %s", where, name);
		return false;
	}
	tw_error_set(err, TW_NOT_FOUND,
		     "'nm -C' lists a program's names; in a stripped one, give 0xADDRESS",
		     "%s and its libraries have no function %s", where, name);
	struct tw_suggestions near = { .typed = name };
	tw_vec_each(module, &process->modules)
		if ((*module)->image)
			suggest_from((*module)->image, &near);
	tw_suggestions_offer(&near, "", err);
	return near.count > 0;
}

static bool is_among(const char *name, const char *const *imports, size_t count)
{
	for (size_t i = 0; name && i < count; i++)
		if (!strcmp(name, imports[i]))
			return true;
	return false;
}

// Whether the module can load a library or, if it is the program, start another.
static bool can_load_code(const struct tw_module *module)
{
	enum { LOADERS = 2 };
	static const char *const imports[] = { "dlopen",      "dlmopen",     "execv",  "execve",
					       "execvp",      "execvpe",     "execl",  "execle",
					       "execlp",      "fexecve",     "system", "popen",
					       "posix_spawn", "posix_spawnp" };
	size_t len, count = module->is_program ? TW_COUNT(imports) : LOADERS;
	const uint8_t *bytes = tw_image_bytes(module->image, &len);
	tw_cleanup(tw_elf_close) struct tw_elf elf = tw_elf_borrow(bytes, len);
	struct tw_section section;
	if (!tw_elf_section_of_type(&elf, SHT_DYNSYM, &section))
		return false;
	struct tw_elf_symbols symbols = tw_elf_symbols(&elf, section.handle);
	for (size_t i = 0; i < symbols.count; i++) {
		GElf_Sym symbol;
		if (is_among(tw_elf_symbol(&symbols, i, &symbol), imports, count) &&
		    symbol.st_shndx == SHN_UNDEF)
			return true;
	}
	return false;
}

static bool any_can_load_code(const struct tw_process *process)
{
	tw_vec_each(module, &process->modules)
		if ((*module)->image && can_load_code(*module))
			return true;
	return false;
}

static bool check_name(struct tw_names *names, const struct tw_process *process,
		       struct tw_wanted_name *wanted, struct tw_error *err)
{
	const char *name = wanted->text;
	const struct tw_module *program = NULL;
	tw_vec_each(module, &process->modules)
		if ((*module)->is_program)
			program = *module;
	tw_cleanup(tw_buffer_free) struct tw_buffer callers = { 0 };
	if (program)
		list_inliners(program->image, name, &callers);
	if (callers.len)
		return tw_fail(
			err, TW_NOT_FOUND,
			"name one of those, use --trigger-entry FILE:LINE, or mark it noinline",
			"%s has no code of its own: it is inlined into %s", name,
			(char *)callers.data);
	struct tw_error *unknown = &wanted->unknown;
	bool suggests = explain_missing(process, program, name, unknown);
	if (!any_can_load_code(process)) {
		*err = *unknown;
		return false;
	}
	tw_note(names->session->notes, "%s yet; waiting for it to be loaded%s%s", unknown->cause,
		suggests ? ", or " : "", suggests ? unknown->remedy : "");
	return true;
}

bool tw_names_check(struct tw_names *names, const struct tw_process *process, struct tw_error *err)
{
	tw_vec_each(module, &process->modules)
		if ((*module)->image && !tw_names_search(names, *module, err))
			return false;
	if (!list_wanted(names))
		return tw_fail_memory(err);
	bool all_found = true;
	tw_vec_each(name, &names->wanted) {
		all_found &= name->found;
		if (!name->found && !check_name(names, process, name, err))
			return false;
	}
	names->checked = true;
	return tw_values_check(&names->values, all_found, err);
}

bool tw_names_all_found(const struct tw_names *names, struct tw_error *err)
{
	tw_vec_each(name, &names->wanted)
		if (!name->found)
			return tw_fail(err, TW_NOT_FOUND, name->unknown.remedy,
				       "no code that was loaded has %s", name->text);
	return true;
}

void tw_names_free(struct tw_names *names)
{
	tw_vec_each(sites, &names->sites)
		tw_vec_free(sites);
	tw_vec_free(&names->sites);
	tw_map_free(&names->index_of);
	tw_vec_free(&names->wanted);
	for (size_t i = 0; i < TW_COUNT(names->lists); i++)
		free(names->lists[i]);
	tw_values_free(&names->values);
}
