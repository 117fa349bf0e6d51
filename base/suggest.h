/* suggest.h: finds the names that a mistyped word may have meant. */
#pragma once

#include "base/error.h"

// Collects the names that are nearest to what was typed. It keeps pointers, not copies.
struct tw_suggestions {
	const char *typed;
	const char *names[3];
	size_t distances[3], count;
};

void tw_suggest(struct tw_suggestions *suggestions, const char *candidate);
// If any name was near, replaces the remedy with "did you mean ...?".
void tw_suggestions_offer(const struct tw_suggestions *suggestions, const char *prefix,
			  struct tw_error *err);
