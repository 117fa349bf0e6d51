#include "cli/help.h"

#include <string.h>

enum { WIDTH = 80, HELP_COLUMN = 27 };

// Word-wraps text from `column` on, indenting each line to `indent`. Its own newlines are kept.
static void print_wrapped(FILE *out, const char *text, int column, int indent)
{
	bool line_start = true, newline = false;
	while (*text) {
		int len = (int)strcspn(text, " \n");
		if (newline || (!line_start && column + 1 + len > WIDTH)) {
			fputc('\n', out);
			column = 0;
			line_start = true;
		}
		if (len) {
			int pad = line_start ? TW_MAX(indent - column, 0) : 1;
			column += fprintf(out, "%*s%.*s", pad, "", len, text);
			line_start = false;
		}
		newline = text[len] == '\n';
		text += len + (text[len] != '\0');
	}
	fputc('\n', out);
}

static void print_option(FILE *out, const struct tw_option *option)
{
	int column = fprintf(out, "  ");
	if (option->letter)
		column += fprintf(out, "-%c, ", option->letter);
	column += fprintf(out, "--%s", option->name);
	if (option->value)
		column += fprintf(out, " %s", option->value);
	if (column + 2 > HELP_COLUMN) {
		fputc('\n', out);
		column = 0;
	}
	print_wrapped(out, option->help, column, HELP_COLUMN);
}

void tw_help_verb(FILE *out, const struct tw_verb *verb)
{
	fprintf(out, "Usage: tickwise %s [options] %s\n\n", verb->name,
		verb->operands ? verb->operands : "");
	print_wrapped(out, verb->description ? verb->description : verb->summary, 0, 0);
	for (const struct tw_option_group *group = verb->groups; group && group->title; group++) {
		if (group == verb->groups || strcmp(group->title, group[-1].title) != 0)
			fprintf(out, "\n%s:\n", group->title);
		for (const struct tw_option *option = group->options; option->name; option++)
			print_option(out, option);
	}
	fputs("\nExample:\n", out);
	for (const char *line = verb->example; *line;) {
		int len = (int)strcspn(line, "\n");
		fprintf(out, "  %.*s\n", len, line);
		line += len + (line[len] != '\0');
	}
}

void tw_help_program(FILE *out)
{
	fputs("tickwise: " TW_TAGLINE "\n\nUsage: tickwise COMMAND [options]\n\nCommands:\n", out);
	for (size_t i = 0; i < tw_verb_count; i++)
		print_wrapped(out, tw_verbs[i]->summary, fprintf(out, "  %s", tw_verbs[i]->name),
			      13);
	fputs("\nExample:\n"
	      "  tickwise run --trigger handle_request --slower-than 100us -- ./server\n"
	      "  tickwise calls\n"
	      "  tickwise explain handle_request\n"
	      "\n'tickwise COMMAND --help' shows a command's options.\n",
	      out);
}
