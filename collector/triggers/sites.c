#include "collector/triggers/sites.h"

#include "base/cleanup.h"
#include "collector/ptrace/process.h"
#include "collector/triggers/goroutine.h"
#include "image/dwarf/source.h"
#include "image/symbols/zones.h"

#include <string.h>
#include <strings.h>

size_t tw_split_line(const char *text, uint32_t *line)
{
	const char *colon = strrchr(text, ':');
	if (!colon || colon == text || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
		return 0;
	unsigned long number = strtoul(colon + 1, NULL, 10);
	*line = TW_MIN(number, UINT32_MAX);
	return colon - text;
}

static bool is_zone_marker(const char *symbol, enum tw_zone_edge edge, const char *func)
{
	const char *zone = tw_zone_marked(symbol, edge);
	return zone && tw_name_matches(zone, func);
}

static unsigned marker_roles(const char *symbol)
{
	static const struct {
		const char *name;
		enum tw_site_role role;
	} markers[] = {
		{ "tickwise_snapshot", TW_SITE_MARKER },
		{ "magic_trace_stop_indicator", TW_SITE_MARKER },
		{ "tickwise_slow", TW_SITE_SLOW_MARKER },
		{ "tickwise_traced", TW_SITE_TRACED },
		{ "tickwise_start", TW_SITE_OPEN },
		{ "tickwise_stop", TW_SITE_CLOSE },
	};
	for (size_t i = 0; i < TW_COUNT(markers); i++)
		if (!strcmp(symbol, markers[i].name))
			return markers[i].role;
	return 0;
}

struct site_search {
	struct tw_image *image;
	bool is_program;
	const char *followed, *entry;
	bool markers;
};

static bool matches(const struct site_search *search, uint32_t index, const char *func)
{
	tw_cleanup(tw_free) char *list =
		func && !search->is_program && strcasestr(func, "0x") ? strdup(func) : NULL;
	if (!list)
		return func && tw_image_symbol_matches(search->image, index, func);
	for (char *rest = list, *one; (one = tw_func_next(&rest));)
		if (strncasecmp(one, "0x", 2) != 0 &&
		    tw_image_symbol_matches(search->image, index, one))
			return true;
	return false;
}

// The symbol may go by an alias, such as __setrlimit64.
static unsigned confining_roles(const struct site_search *search, uint32_t index,
				const char *symbol)
{
	if (!strstr(symbol, "rlimit") && !strstr(symbol, "prctl"))
		return 0;
	return (matches(search, index, "setrlimit") ? TW_SITE_SETRLIMIT : 0) |
	       (matches(search, index, "prlimit") ? TW_SITE_PRLIMIT : 0) |
	       (matches(search, index, "prctl") ? TW_SITE_PRCTL : 0);
}

static unsigned roles_of(const struct site_search *search, uint32_t index, const char *symbol)
{
	unsigned roles = search->markers ? marker_roles(symbol) : 0;
	roles |= confining_roles(search, index, symbol);
	if (!strcmp(symbol, TW_LOADER_HOOK))
		roles |= TW_SITE_LOADER;
	if (search->followed && is_zone_marker(symbol, TW_ZONE_BEGINS, search->followed))
		roles |= TW_SITE_OPEN;
	else if (search->followed && is_zone_marker(symbol, TW_ZONE_ENDS, search->followed))
		roles |= TW_SITE_CLOSE;
	else if (matches(search, index, search->followed))
		roles |= TW_SITE_CALL;
	if (search->entry && !is_zone_marker(symbol, TW_ZONE_ENDS, search->entry) &&
	    (is_zone_marker(symbol, TW_ZONE_BEGINS, search->entry) ||
	     matches(search, index, search->entry)))
		roles |= TW_SITE_ENTRY;
	return roles;
}

static bool find_line(struct tw_image *image, const char *text, size_t file_len, uint32_t line,
		      tw_sites *out, struct tw_error *err)
{
	tw_cleanup(tw_free) char *file = strndup(text, file_len);
	tw_cleanup(tw_vec_free) tw_addresses addresses = { 0 };
	if (!file)
		return tw_fail_memory(err);
	if (tw_image_has_debug_info(image) &&
	    !tw_image_find_line(image, file, line, &addresses, err))
		return false;
	tw_vec_each(address, &addresses)
		if (!tw_vec_push(out, (struct tw_site){ *address, TW_SITE_LINE }))
			return tw_fail_memory(err);
	return true;
}

// A Go function may run its first instructions several times for one call.
static bool add_go_sites(struct tw_image *image, struct tw_site site, tw_sites *out)
{
	struct tw_site entry = { tw_go_past_stack_check(image, site.address),
				 TW_SITE_ENTRY | TW_SITE_GO };
	return (!(site.roles & TW_SITE_ENTRY) || tw_vec_push(out, entry)) &&
	       (!(site.roles & TW_SITE_CALL) ||
		tw_vec_push(out, (struct tw_site){ site.address, TW_SITE_CALL | TW_SITE_GO }));
}

bool tw_sites_find(struct tw_image *image, bool is_program, const struct tw_record_options *options,
		   tw_sites *out, struct tw_error *err)
{
	struct site_search search = { .image = image,
				      .is_program = is_program,
				      .followed = tw_followed_function(options),
				      .entry = options->trigger_entry,
				      .markers = !tw_trigger_name(options) && !options->full &&
						 !options->monitor };
	tw_cleanup(tw_free) char *entries = search.entry ? strdup(search.entry) : NULL;
	if (search.entry && !entries)
		return tw_fail_memory(err);
	uint32_t line, count;
	for (char *rest = entries, *entry; (entry = tw_func_next(&rest));) {
		size_t file_len = tw_split_line(entry, &line);
		if (file_len && !find_line(image, entry, file_len, line, out, err))
			return false;
	}
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	for (uint32_t i = 0; i < count; i++) {
		unsigned roles = symbols[i].kind == TW_SYMBOL_FUNCTION
					 ? roles_of(&search, i, symbols[i].name)
					 : 0;
		struct tw_site site = { symbols[i].address, roles };
		if (roles &&
		    !(symbols[i].is_go && !tw_image_is_32bit(image) ? add_go_sites(image, site, out)
								    : tw_vec_push(out, site)))
			return tw_fail_memory(err);
	}
	return true;
}
