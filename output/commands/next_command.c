#include "output/commands/next_command.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void put_word(FILE *stream, const char *before, const char *word)
{
	fputs(before, stream);
	tw_text_print_word(stream, word);
}

// Other images would give other calls, with other ids.
static void put_search(FILE *stream, const struct tw_search *search)
{
	fputs(search->debuginfod ? " --debuginfod" : "", stream);
	for (size_t i = 0; i < search->count; i++)
		put_word(stream, " --images ", search->paths[i]);
	if (search->vmlinux)
		put_word(stream, " --vmlinux ", search->vmlinux);
}

char *tw_next_command(const char *verb, const char *func, const char *path,
		      const struct tw_search *search)
{
	char *command = NULL;
	size_t len;
	FILE *stream = open_memstream(&command, &len);
	if (!stream)
		return NULL;
	fprintf(stream, "tickwise %s", verb);
	if (search)
		put_search(stream, search);
	if (*path == '-' || (func && *func == '-'))
		fputs(" --", stream);
	if (func)
		put_word(stream, " ", func);
	if (strcmp(path, TW_DEFAULT_RECORDING) != 0)
		put_word(stream, " ", path);
	if (!fclose(stream))
		return command;
	free(command);
	return NULL;
}

char *tw_command_for_call(const struct tw_query *query, uint64_t call_id)
{
	char verb[64];
	snprintf(verb, sizeof(verb), "calls --call %" PRIu64 "%s", call_id,
		 query->filter.inlined ? " --inline" : "");
	return tw_next_command(verb, NULL, tw_timeline_recording(query->timeline)->path,
			       query->search);
}
