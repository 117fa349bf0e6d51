#include "collector/sources/probe/plan/filter.h"

#include "base/map.h"
#include "image/symbols/zones.h"

#include <fnmatch.h>
#include <string.h>

// A symbol of a module, or the name of an import or a zone.
struct filter_candidate {
	const struct tw_module *module;
	uint32_t symbol;
	const char *name;
};

static bool is_named(const struct filter_candidate *candidate, const char *func)
{
	if (!func)
		return false;
	if (candidate->name)
		return !strcmp(candidate->name, func) || tw_name_matches(candidate->name, func);
	return tw_image_symbol_matches(candidate->module->image, candidate->symbol, func);
}

static bool name_matches(const struct filter_candidate *candidate, const char *glob)
{
	// C++ names contain glob characters too, so try the text as a plain name first.
	if (!strcmp(glob, "*") || (!tw_func_is_glob(glob) && is_named(candidate, glob)))
		return true;
	if (!strpbrk(glob, "*?[\\"))
		return false;
	const char *name = candidate->name;
	if (!name)
		name = tw_image_symbol_name(candidate->module->image, candidate->symbol);
	return !strcmp(glob, name) || !fnmatch(glob, name, 0);
}

static bool file_matches(const struct tw_module *module, const char *glob)
{
	return !fnmatch(glob, strchr(glob, '/') ? module->name : basename(module->name), 0);
}

static bool glob_matches(const struct filter_candidate *candidate, const char *glob)
{
	const char *at = strrchr(glob, '@');
	if (!at)
		return (strstr(glob, ".so") && file_matches(candidate->module, glob)) ||
		       name_matches(candidate, glob);
	char name[1024];
	snprintf(name, sizeof(name), "%.*s", (int)(at - glob), glob);
	return file_matches(candidate->module, at + 1) && name_matches(candidate, name);
}

static bool is_chosen(struct tw_probe_filter *filter, const struct filter_candidate *candidate,
		      bool anyway)
{
	const struct tw_record_options *options = filter->options;
	bool chosen = anyway || (!options->only.len && candidate->module->is_program);
	for (size_t i = 0; i < options->only.len; i++)
		if (glob_matches(candidate, options->only.items[i]))
			chosen = filter->only_used[i] = true;
	for (size_t i = 0; chosen && i < options->except.len; i++)
		chosen = !glob_matches(candidate, options->except.items[i]);
	return chosen;
}

enum tw_probe_selection tw_probe_filter_symbol(struct tw_probe_filter *filter,
					       const struct tw_module *module, uint32_t symbol)
{
	const struct tw_record_options *options = filter->options;
	uint32_t count;
	const char *name = tw_image_symbols(module->image, &count)[symbol].name;
	struct filter_candidate candidate = { module, symbol, tw_zone_of(name) };
	// This comes first, so that a glob of --only which matches just the trigger counts as used.
	bool chosen = is_chosen(filter, &candidate, candidate.name);
	if (tw_times_every_call(options) && is_named(&candidate, options->trigger))
		return TW_WATCHED;
	// The session patches that function itself.
	if (!filter->records || !strcmp(name, "tickwise_traced"))
		return TW_IGNORED;
	bool wanted = chosen || is_named(&candidate, options->trigger) ||
		      is_named(&candidate, options->region);
	return wanted ? TW_PROBED : TW_IGNORED;
}

bool tw_probe_filter_import(struct tw_probe_filter *filter, const struct tw_module *module,
			    const char *name)
{
	struct filter_candidate candidate = { module, TW_NO_SYMBOL, name };
	return filter->records && is_chosen(filter, &candidate, false);
}

static uint64_t mix(uint64_t hash, const char *text)
{
	return hash * 31 + (text ? tw_hash_bytes(text, strlen(text)) : 0);
}

uint64_t tw_probe_filter_hash(const struct tw_probe_filter *filter)
{
	const struct tw_record_options *options = filter->options;
	uint64_t hash = options->only.len * 4 + filter->records * 2 + tw_times_every_call(options);
	tw_vec_each(glob, &options->only)
		hash = mix(hash, *glob);
	tw_vec_each(glob, &options->except)
		hash = mix(hash, *glob);
	return mix(mix(hash, options->trigger), options->region);
}
