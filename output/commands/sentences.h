/* sentences.h: puts an explanation into words, for `explain` and for the page. */
#pragma once

#include "analysis/explain/explain.h"

typedef TW_VEC(char *) tw_sentence_list;

// All of it is untrusted text.
struct tw_sentences {
	tw_sentence_list summary;
	tw_sentence_list causes, paths; // one for each cause; "serve > insert > rehash" is a path
};

// `names` is null for full names. `out` must start zeroed, and be freed even after a failure.
bool tw_sentences_build(struct tw_timeline *timeline, struct tw_short_names *names,
			const struct tw_explanation *found, struct tw_sentences *out,
			struct tw_error *err);
void tw_sentences_free(struct tw_sentences *sentences);

const char *tw_cause_name(enum tw_cause_kind kind); // "new-callee"
