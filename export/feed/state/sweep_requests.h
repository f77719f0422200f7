/* Private to this directory: a dataset's request for a sweep. */
#pragma once

#include "export/feed/state/transaction.h"

/* Only a sweep that starts later clears the request. */
void sweep_request_add(State *state, Scope scope, const char *reason);
bool sweep_request_is_pending(State *state, Scope scope);
