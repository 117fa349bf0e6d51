/* explain.h: shows an explanation: the answer in words, then the ranked causes. */
#pragma once

#include "output/commands/query.h"

bool tw_show_explanation(const struct tw_query *query, struct tw_error *err);
