// verbs.c: every command, in the order that --help lists them.
#include "cli/verb.h"

extern const struct tw_verb tw_verb_run, tw_verb_attach, tw_verb_top, tw_verb_doctor,
	tw_verb_import, tw_verb_pack, tw_verb_cache, tw_verb_info, tw_verb_snapshots,
	tw_verb_branches, tw_verb_calls, tw_verb_report, tw_verb_graph, tw_verb_latency,
	tw_verb_explain, tw_verb_annotate, tw_verb_checks, tw_verb_diff, tw_verb_export,
	tw_verb_probes;

const struct tw_verb *const tw_verbs[] = {
	&tw_verb_run,      &tw_verb_attach, &tw_verb_top,   &tw_verb_doctor,    &tw_verb_import,
	&tw_verb_pack,     &tw_verb_cache,  &tw_verb_info,  &tw_verb_snapshots, &tw_verb_branches,
	&tw_verb_calls,    &tw_verb_report, &tw_verb_graph, &tw_verb_latency,   &tw_verb_explain,
	&tw_verb_annotate, &tw_verb_checks, &tw_verb_diff,  &tw_verb_export,    &tw_verb_probes,
};
const size_t tw_verb_count = TW_COUNT(tw_verbs);
