/* Private to this directory: the keys whose documents may have changed and are not yet delivered. */
#pragma once

#include "export/feed/state/transaction.h"

/* Marks `key_count` of `keys` from `first_index`. Returns their generation, a strictly increasing timestamp.
 */
int64_t pending_mark(State *state, Scope scope, Lane lane, const ByteSet *keys, uint32_t first_index,
                     uint32_t key_count);

/* Visits the keys greater than `after_key` (null data: all keys) in ascending order. */
void pending_visit(State *state, Scope scope, Lane lane, Bytes after_key, PendingVisitor visit,
                   void *context);

/* Keeps every key of an in-flight batch pending, as if it were marked again. */
void pending_restart(State *state, Scope scope);
int64_t pending_get_restart_count(State *state, Scope scope);

/* Whether keys are pending and no batch selected since the last restart has completed. */
bool pending_is_restarting(State *state, Scope scope);

typedef struct {
    Scope scope;
    Lane lane;
    int64_t restart_count; /* when the batch was selected */
    int64_t sent_count, deleted_count, failed_count;
    int64_t discarded_count; /* keys that needed no message, which count as merged */
} BatchCompletion;

/* Removes each of `keys` that still has its entry of `generations`, and adds the batch to the counts. */
void pending_clear(State *state, const BatchCompletion *completion, const ByteSet *keys,
                   const int64_t *generations);

/* Whether a mark of `generation` or an earlier one is undelivered. */
bool pending_has_marks_up_to(State *state, Scope scope, Lane lane, int64_t generation);

/* Returns the time of the oldest undelivered mark of `key` in any lane; 0 if there is none. */
int64_t pending_get_mark_time(State *state, Scope scope, Bytes key);

/* Estimates the time of the oldest undelivered mark from a bounded sample; 0 if there is none. */
int64_t pending_get_oldest_time(State *state, Scope scope);

FeedCounts pending_get_counts(State *state, Scope scope);
int64_t pending_get_merge_count(State *state, Scope scope);
