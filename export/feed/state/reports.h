/* Read-only transactions for the status, for reports of a resend, and for retention. */
#pragma once

#include "export/feed/state/batches.h"

/* Sets one entry of `counts` for each of `scopes`. */
[[nodiscard]] bool state_read_counts(State *state, const Scope *scopes, size_t scope_count,
                                     FeedCounts *counts, GError **error);

typedef struct {
    FeedCounts counts;
    int64_t failed_key_count;
    bool is_sweep_requested;
    int64_t sweep_request_time;  /* 0 if no request is pending */
    int64_t oldest_pending_time; /* an estimate; 0 if no key is pending */
} DatasetBacklog;

[[nodiscard]] bool state_read_backlog(State *state, Scope scope, DatasetBacklog *backlog, GError **error);

typedef struct {
    const Scope *scopes;
    size_t scope_count;
    int64_t max_key_count; /* for each scope */

    /* May be null. Called before the keys of each scope, with their count regardless of `max_key_count`. */
    void (*visit_count)(void *context, size_t scope_index, int64_t key_count);
    void (*visit_key)(void *context, size_t scope_index, const FailedKey *failed_key);
    void *context;
} FailedKeyQuery;

[[nodiscard]] bool state_visit_failed_keys(State *state, const FailedKeyQuery *query, GError **error);

/* Finds the first of `keys` that has failed. The caller frees `*reason`, which is null if there is none. */
[[nodiscard]] bool state_find_failed_key(State *state, Scope scope, const ByteSet *keys, Bytes *key,
                                         char **reason, GError **error);

/* `reason` is null unless `status` is KEY_FAILED. A key without a digest is KEY_DELETED. */
typedef void (*KeyStatusVisitor)(void *context, Bytes key, KeyStatus status, const char *reason);

/* Visits `key_count` of `keys` from `first_index`, with the result of each key's last batch. */
[[nodiscard]] bool state_visit_key_statuses(State *state, Scope scope, const ByteSet *keys,
                                            uint32_t first_index, uint32_t key_count, KeyStatusVisitor visit,
                                            void *context, GError **error);

/* Adds a copy of the checksum of each key's current ref to the set `checksums`. `*is_complete` becomes false
 * if a bootstrap or a sweep is outstanding, since the state may then lack current refs. */
[[nodiscard]] bool state_read_current_refs(State *state, const Scope *scopes, size_t scope_count,
                                           GHashTable *checksums, bool *is_complete, GError **error);
