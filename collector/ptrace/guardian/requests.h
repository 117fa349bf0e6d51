/* requests.h: carries out what tickwise asks of the guardian. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// Serves the next request, if one is waiting. False when the socket has closed.
bool tw_requests_serve(struct tw_tracer *tracer);
