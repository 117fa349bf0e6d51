#include "image/symbols/go_names.h"

#include <string.h>

enum { MAX_NAME = 1024 };

// Drops the type arguments, and the brackets and star of a pointer receiver.
static bool simplify(const char *name, char out[MAX_NAME])
{
	size_t len = 0;
	for (int depth = 0; *name && len < MAX_NAME - 1; name++) {
		depth += (*name == '[') - (*name == ']');
		if (!depth && !strchr("](*)", *name))
			out[len++] = *name;
	}
	out[len] = '\0';
	return !*name && len;
}

bool tw_go_name_matches(const char *name, const char *func)
{
	char plain[MAX_NAME], typed[MAX_NAME];
	const char *star = strchr(func, '*');
	bool is_glob = star && (star == func || star[-1] != '(');
	bool names_instance = strchr(func, '[') && !strstr(func, "[...]");
	if (is_glob || names_instance || !simplify(name, plain) || !simplify(func, typed) ||
	    strlen(typed) > strlen(plain) || !strcmp(name, "runtime.main"))
		return false;
	const char *end = plain + strlen(plain) - strlen(typed);
	return !strcmp(end, typed) && (end == plain || end[-1] == '.' || end[-1] == '/');
}
