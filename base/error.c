#include "base/error.h"

#include "base/text.h"
#include "base/wording.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

void tw_error_set(struct tw_error *err, enum tw_code code, const char *remedy, const char *format,
		  ...)
{
	// Built in a copy, since the arguments may point into `*err`.
	struct tw_error fresh = { .code = code };
	va_list args;
	va_start(args, format);
	vsnprintf(fresh.cause, sizeof(fresh.cause), format, args);
	va_end(args);
	snprintf(fresh.remedy, sizeof(fresh.remedy), "%s", remedy ? remedy : "");
	*err = fresh;
}

void tw_error_remedy(struct tw_error *err, const char *format, ...)
{
	char remedy[sizeof(err->remedy)] = "";
	va_list args;
	va_start(args, format);
	vsnprintf(remedy, sizeof(remedy), format, args);
	va_end(args);
	memcpy(err->remedy, remedy, sizeof(remedy));
}

static const char *remedy_for(int number)
{
	switch (number) {
	case ENOENT:
	case ENOTDIR:
	case EISDIR:
		return "check the path";
	case EACCES:
	case EPERM:
		return "check its permissions, or choose another path";
	case EROFS:
		return "choose a folder that can be written";
	case ENOSPC:
	case EDQUOT:
		return TW_CLI_OR_LIBRARY(
			"free some space, or write to another disk with -o",
			"free some space, or set TMPDIR to a folder on another disk");
	case EFBIG:
		return "raise the limit on file size (ulimit -f), or write to another disk";
	case EMFILE:
		return "raise the limit on open files (ulimit -n)";
	case ENOMEM:
		return "free some memory, or raise the limit on it (ulimit -v)";
	default:
		return "";
	}
}

void tw_error_set_errno(struct tw_error *err, const char *format, ...)
{
	int number = errno;
	char what[sizeof(err->cause)];
	va_list args;
	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);
	tw_error_set(err, number == ENOMEM ? TW_NO_MEMORY : TW_SYSTEM, remedy_for(number),
		     "%.700s: %s", what, strerror(number));
	errno = number;
}

static void print_line(FILE *stream, const char *prefix, const char *text)
{
	flockfile(stream);
	if (isatty(fileno(stream)))
		fputs("\r\033[K", stream); // over any progress line
	fputs(prefix, stream);
	tw_text_print(stream, text);
	fputc('\n', stream);
	funlockfile(stream);
}

void tw_error_print(FILE *stream, const struct tw_error *err)
{
	print_line(stream, "tickwise: ", err->cause);
	if (err->remedy[0])
		print_line(stream, "  hint: ", err->remedy);
}

void tw_note(FILE *stream, const char *format, ...)
{
	if (!stream)
		return;
	char text[4096];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	print_line(stream, "tickwise: ", text);
}
