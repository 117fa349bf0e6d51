#include "packaging/manual.h"

#include "base/text.h"
#include "cli/help.h"
#include "cli/parse.h"

#include <string.h>

static const char introduction[] =
	".SH SYNOPSIS\n"
	".B tickwise\n"
	".I COMMAND\n"
	".RI [ options ]\n"
	".SH DESCRIPTION\n"
	"tickwise records the last moments of a program before a trigger, such as one slow call,\n"
	"and shows every function entry and exit in them.\n"
	"It records with Intel Processor Trace where the CPU has it,\n"
	"with probes on any x86\\-64 machine, or by running a translated copy of its code.\n"
	".PP\n"
	".I FILE\n"
	"defaults to\n"
	".BR tickwise.data .\n"
	".I FUNC\n"
	"is a plain, mangled or demangled name, a zone, or 0xADDRESS.\n"
	".I DUR\n"
	"needs a unit, as in 50us or 500insn.\n"
	".I SIZE\n"
	"is written as in 64K or 4M.\n"
	"Options cannot be abbreviated.\n"
	".SH COMMANDS\n";

static const char ending[] =
	".SH EXIT STATUS\n"
	".TP\n0\nSuccess.\n"
	".TP\n1\nFailure.\n"
	".TP\n2\nWrong usage.\n"
	".TP\n3\n\\-\\-strict found something missing, diff a regression, or latency a missed budget.\n"
	".TP\n4\nattach ended with its trigger never hit.\n"
	".TP\n125\nrun, attach or top itself failed.\n"
	".PP\n"
	"Otherwise run gives the status of its command: 128+N after signal N,\n"
	"126 if it cannot be run and 127 if it is not found.\n"
	".SH FILES\n"
	".TP\n.I ~/.debug\nThe images that recordings need, kept by build\\-id. perf shares it.\n"
	".SH SEE ALSO\n"
	".BR perf\\-intel\\-pt (1),\n"
	"and the manual in share/doc/tickwise, where docs/recipes.md is the place to start.\n";

static void print_roff(FILE *out, const char *text)
{
	for (bool line_start = true; *text;) {
		uint32_t code;
		size_t len = tw_utf8_next(text, &code);
		text += len ? len : 1;
		if (line_start && (code == '.' || code == '\''))
			fputs("\\&", out);
		if (code == '-' || code == '\\')
			fputs(code == '-' ? "\\-" : "\\e", out);
		else if (code == '\'')
			fputs("\\(aq", out);
		else if (code >= 0x80)
			fprintf(out, "\\[u%04X]", code);
		else if (code != '\n' || *text)
			fputc((int)code, out);
		line_start = code == '\n';
	}
}

static void print_option(FILE *out, const struct tw_option *option)
{
	fputs(".TP\n\\fB", out);
	if (option->letter)
		fprintf(out, "\\-%c, ", option->letter);
	fputs("\\-\\-", out);
	print_roff(out, option->name);
	fputs("\\fP \\fI", out);
	print_roff(out, option->value ? option->value : "");
	fputs("\\fP\n", out);
	print_roff(out, option->help);
	fputc('\n', out);
}

// The first verb that shares this option. The page describes the option only under that verb.
static const struct tw_verb *first_with(const struct tw_option *wanted)
{
	for (size_t i = 0; i < tw_verb_count; i++)
		tw_verb_each_option(group, option, tw_verbs[i])
			if (option == wanted)
				return tw_verbs[i];
	return NULL;
}

static void print_verb(FILE *out, const struct tw_verb *verb)
{
	fprintf(out, ".SS tickwise %s [options] ", verb->name);
	print_roff(out, verb->operands ? verb->operands : "");
	fputc('\n', out);
	print_roff(out, verb->description ? verb->description : verb->summary);
	fputc('\n', out);
	tw_verb_each_option(group, option, verb)
		if (first_with(option) == verb)
			print_option(out, option);
	const char *separator = ".PP\nAs above: ";
	tw_verb_each_option(group, option, verb) {
		if (first_with(option) == verb)
			continue;
		fprintf(out, "%s\\%%\\-\\-", separator);
		print_roff(out, option->name);
		separator = ",\n";
	}
	fputs(*separator == ',' ? ".\n.PP\n.EX\n" : ".PP\n.EX\n", out);
	print_roff(out, verb->example);
	fputs("\n.EE\n", out);
}

void tw_write_man_page(FILE *out)
{
	fputs(".TH TICKWISE 1 \"\" \"tickwise " TW_VERSION "\"\n.ad l\n"
	      ".SH NAME\ntickwise \\- " TW_TAGLINE "\n",
	      out);
	fputs(introduction, out);
	for (size_t i = 0; i < tw_verb_count; i++)
		print_verb(out, tw_verbs[i]);
	fputs(ending, out);
}
