/* Private to this directory: the transactions that a dataset's digests and published documents can reflect.
 */
#pragma once

#include "export/feed/state/transaction.h"

/* Adds `gtid_set`, unless it is null. */
void read_gtids_add(State *state, Scope scope, const char *gtid_set);
