/* Private to this directory: the list of failed keys, and their retry times. */
#pragma once

#include "export/feed/state/pending.h"

/* Each further failure of `key` doubles its retry delay, up to a limit. */
void failed_keys_add(State *state, Scope scope, Bytes key, Lane lane, const char *reason);
void failed_keys_remove(State *state, Scope scope, Bytes key);
bool failed_keys_exist(State *state, Scope scope);
int64_t failed_keys_count(State *state, Scope scope);

/* Returns null if `key` is not listed. The caller frees the result. */
char *failed_keys_get_reason(State *state, Scope scope, Bytes key);

void failed_keys_visit(State *state, Scope scope, int64_t max_key_count,
                       void (*visit)(void *context, const FailedKey *failed_key), void *context);

/* Whether any retry is due at `now`. */
bool failed_keys_are_due(State *state, Scope scope, int64_t now);

/* Marks the keys that are due at `now`, each in its own lane. They remain listed until they are delivered. */
void failed_keys_retry(State *state, Scope scope, int64_t now);
