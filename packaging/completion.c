#include "packaging/manual.h"

#include "cli/parse.h"

#include <string.h>

// Prints the choices in a value such as "text|csv|json", skipping placeholders such as the ID in
// "ID|trigger".
static void print_choices(FILE *out, const char *value)
{
	while (*value) {
		int len = (int)strcspn(value, "|");
		if (*value >= 'a' && *value <= 'z')
			fprintf(out, " %.*s", len, value);
		value += len + (value[len] != '\0');
	}
}

static bool has_choices(const struct tw_option *option)
{
	return option->value && strchr(option->value, '|');
}

static void print_bash_verb(FILE *out, const struct tw_verb *verb)
{
	fprintf(out, "\t%s)\n\t\tcase $previous in\n", verb->name);
	tw_verb_each_option(group, option, verb) {
		if (!option->value)
			continue;
		fprintf(out, "\t\t--%s) words='", option->name);
		if (has_choices(option))
			print_choices(out, option->value);
		fputs("' ;;\n", out);
	}
	fputs("\t\t*) [[ $current == -* ]] && words='--help", out);
	tw_verb_each_option(group, option, verb)
		fprintf(out, " --%s", option->name);
	fputs("' ;;\n\t\tesac\n\t\t;;\n", out);
}

void tw_write_bash_completion(FILE *out)
{
	fputs("# shellcheck shell=bash\n"
	      "_tickwise() {\n"
	      "\tlocal current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} words=\n"
	      "\tcase $((COMP_CWORD == 1))${COMP_WORDS[1]} in\n"
	      "\t1* | 0help) words='--help --version",
	      out);
	for (size_t i = 0; i < tw_verb_count; i++)
		fprintf(out, " %s", tw_verbs[i]->name);
	fputs("' ;;\n\tesac\n\t((COMP_CWORD > 1)) && case ${COMP_WORDS[1]} in\n", out);
	for (size_t i = 0; i < tw_verb_count; i++)
		print_bash_verb(out, tw_verbs[i]);
	fputs("\tesac\n"
	      "\tmapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n"
	      "}\n"
	      "complete -o default -F _tickwise tickwise\n",
	      out);
}

// Escapes text for a single-quoted zsh completion spec, where [ ] : and \ are special.
static void print_zsh_text(FILE *out, const char *text)
{
	for (; *text; text++) {
		if (*text == '\'')
			fputs("'\\''", out);
		else if (strchr("[]:\\", *text))
			fprintf(out, "\\%c", *text);
		else
			fputc(*text == '\n' ? ' ' : *text, out);
	}
}

static void print_zsh_option(FILE *out, const struct tw_option *option, const char *dashes,
			     const char *name)
{
	fprintf(out, " \\\n\t\t'%s%s%s[",
		option->type == TW_OPTION_TEXTS || option->type == TW_OPTION_FUNCS ? "*" : "",
		dashes, name);
	print_zsh_text(out, option->help);
	fputc(']', out);
	if (option->value) {
		fputc(':', out);
		print_zsh_text(out, option->value);
		fputs(has_choices(option) ? ":(" : ":_files", out);
		if (has_choices(option)) {
			print_choices(out, option->value);
			fputs(" )", out);
		}
	}
	fputc('\'', out);
}

void tw_write_zsh_completion(FILE *out)
{
	fputs("#compdef tickwise\n\nif ((CURRENT == 2)); then\n\tlocal -a verbs=(\n", out);
	for (size_t i = 0; i < tw_verb_count; i++) {
		fprintf(out, "\t\t'%s:", tw_verbs[i]->name);
		print_zsh_text(out, tw_verbs[i]->summary);
		fputs("'\n", out);
	}
	fputs("\t)\n\t_describe command verbs\n\treturn\nfi\n\n"
	      "shift words\n((CURRENT--))\ncase $words[1] in\n",
	      out);
	for (size_t i = 0; i < tw_verb_count; i++) {
		const struct tw_verb *verb = tw_verbs[i];
		fprintf(out, "%s)\n\t_arguments -S '--help[Show its options]'", verb->name);
		tw_verb_each_option(group, option, verb) {
			print_zsh_option(out, option, "--", option->name);
			if (option->letter)
				print_zsh_option(out, option, "-",
						 (char[]){ option->letter, '\0' });
		}
		fprintf(out, " \\\n\t\t'%s'\n\t;;\n",
			verb->takes_command ? "*::command:_normal" : "*:file:_files");
	}
	fputs("esac\n", out);
}
