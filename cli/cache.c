/* cache.c: `tickwise cache`, which lists and trims the images that are kept for recordings. */
#include "base/cleanup.h"
#include "cli/reading.h"
#include "recording/cache/entries.h"

enum { DAY = 24 * 60 * 60 };

struct cache_settings {
	enum tw_format format;
	uint64_t max_size;
	const char *older_than;
	bool clear, dry_run;
	tw_texts keep;
};

// A tw_duration holds only about 100 days, so days are counted here.
static bool parse_age(const char *text, time_t *seconds, struct tw_error *err)
{
	char *unit;
	uint64_t days = strtoull(text, &unit, 10);
	struct tw_duration duration;
	if (unit > text && days <= INT32_MAX && (!strcmp(unit, "d") || !strcmp(unit, "days")))
		*seconds = (time_t)days * DAY;
	else if (tw_parse_duration(text, &duration, err) && duration.unit == TW_UNIT_NS)
		*seconds = duration.value / TW_TIME_SCALE / 1000000000;
	else
		return tw_fail(err, TW_USAGE, "write a number and a unit, as in 30d or 12h",
			       "--older-than: '%s' is not an age", text);
	return true;
}

static void mark_id(struct tw_cache_listing *listing, struct tw_build_id id)
{
	struct tw_build_id_text shown = tw_build_id_show(id);
	tw_vec_each(entry, &listing->entries)
		entry->is_needed |= !strcmp(entry->id.text, shown.text);
}

static bool mark_needed(const char *path, struct tw_cache_listing *listing, struct tw_error *err)
{
	tw_cleanup(tw_recording_close) struct tw_recording *recording = NULL;
	if (!tw_recording_open(path, &(struct tw_search){ .notes = stderr }, &recording, err))
		return false;
	tw_vec_each(object, &recording->objects)
		mark_id(listing, (*object)->build_id);
	mark_id(listing, recording->kcore_id);
	return true;
}

static void write_entry(struct tw_table *table, const struct tw_cache_entry *entry, bool text)
{
	char used[32] = "";
	struct tm parts;
	if ((text ? localtime_r : gmtime_r)(&entry->used.tv_sec, &parts))
		strftime(used, sizeof(used), text ? "%F %R" : "%FT%TZ", &parts);
	tw_table_format(table, text ? "%.12s" : "%s", entry->id.text);
	if (text)
		tw_table_text(table, tw_show_size(entry->bytes).text);
	else
		tw_table_count(table, entry->bytes);
	tw_table_text(table, used);
	if (text)
		tw_table_text(table, entry->has_debug_files ? "kept" : NULL);
	else
		tw_table_bool(table, entry->has_debug_files);
	tw_table_text(table, entry->name);
}

static void write_total(struct tw_table *table, const char *lead,
			const struct tw_cache_listing *listing, bool surplus)
{
	uint64_t count = 0, bytes = 0;
	tw_vec_each(entry, &listing->entries) {
		count += entry->is_surplus == surplus;
		bytes += entry->is_surplus == surplus ? entry->bytes : 0;
	}
	tw_table_line(table, TW_STYLE_PLAIN, "%s%s image%s (%s)%s%s.", lead,
		      tw_show_count(count).text, count == 1 ? "" : "s", tw_show_size(bytes).text,
		      surplus ? "" : " in ", surplus ? "" : listing->folder);
}

// Lists the entries that are removed if it `trims`, and else all.
static bool show(const struct cache_settings *settings, const struct tw_cache_listing *listing,
		 bool trims, struct tw_error *err)
{
	static const struct tw_column columns[] = {
		{ "id", "id", TW_ALIGN_LEFT },
		{ "bytes", "size", TW_ALIGN_RIGHT },
		{ "last_used", "last used", TW_ALIGN_LEFT },
		{ "debug_files", "debug files", TW_ALIGN_LEFT },
		{ "image", "image", TW_ALIGN_LEFT },
	};
	struct tw_display display = { .stream = stdout, .format = settings->format };
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_table_open(&display, columns, TW_COUNT(columns), TW_UNIT_NS, &table, err))
		return false;
	tw_vec_each(entry, &listing->entries) {
		if (entry->is_surplus != trims)
			continue;
		write_entry(table, entry, settings->format == TW_FORMAT_TEXT);
		if (!tw_table_end_row(table, err))
			return false;
	}
	if (trims)
		write_total(table, settings->dry_run ? "This would remove " : "Removed ", listing,
			    true);
	write_total(table, trims ? "That leaves " : "", listing, false);
	return tw_table_finish(table, err);
}

static bool list_or_trim(const struct cache_settings *settings, struct tw_error *err)
{
	bool trims = settings->clear || settings->max_size || settings->older_than;
	if (!trims && (settings->dry_run || settings->keep.len))
		return tw_fail(err, TW_USAGE, "add --older-than, --max-size or --clear",
			       "--%s has no effect, as nothing is to be removed",
			       settings->dry_run ? "dry-run" : "keep");
	time_t age = 0;
	tw_cleanup(tw_cache_listing_free) struct tw_cache_listing listing = { 0 };
	if ((settings->older_than && !parse_age(settings->older_than, &age, err)) ||
	    !tw_cache_list(&listing, err))
		return false;
	tw_vec_each(path, &settings->keep)
		if (!mark_needed(*path, &listing, err))
			return false;
	time_t oldest = settings->clear        ? INT64_MAX
			: settings->older_than ? time(NULL) - age
					       : INT64_MIN;
	tw_cache_choose_surplus(&listing, oldest,
				settings->max_size ? settings->max_size : UINT64_MAX);
	return (settings->dry_run || tw_cache_remove_surplus(&listing, err)) &&
	       (show(settings, &listing, trims, err) || err->code == TW_STOPPED);
}

static int run(void *settings, const struct tw_arguments *arguments, struct tw_error *err)
{
	(void)arguments;
	return list_or_trim(settings, err) ? TW_EXIT_OK : tw_exit_for(err);
}

#define OPTION(...) TW_OPTION_IN(struct cache_settings, __VA_ARGS__)

static const struct tw_option options[] = {
	OPTION("older-than", "AGE", TEXT, older_than,
	       "Remove what has not been recorded or read for this long, such as 30d"),
	OPTION("max-size", "SIZE", SIZE, max_size,
	       "Remove the least recently used images until the rest fit"),
	OPTION("clear", NULL, FLAG, clear, "Remove all images"),
	OPTION("keep", "FILE", TEXTS, keep, "But keep those of this recording; repeatable"),
	OPTION("dry-run", NULL, FLAG, dry_run, "Only show what would be removed"),
	TW_FORMAT_OPTION(struct cache_settings),
	{ 0 },
};

const struct tw_verb tw_verb_cache = {
	.name = "cache",
	.operands = "",
	.summary = "List or trim the images that are kept for recordings",
	.description =
		"Recording copies each program and library, with its debug files, into "
		"~/.debug/tickwise, so that the recording outlives a rebuild. Without options, "
		"this lists those copies. A recording whose images are removed decodes only while "
		"the original files are unchanged; 'tickwise pack' makes one that needs no cache.",
	.example = "tickwise cache\n"
		   "tickwise cache --older-than 30d --max-size 2G --dry-run",
	.groups = (const struct tw_option_group[]){ { "Options", options, 0 }, { 0 } },
	.settings_size = sizeof(struct cache_settings),
	.run = run,
};
