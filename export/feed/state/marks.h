/* Transactions that add keys to the pending set. */
#pragma once

#include "export/feed/state/state.h"

/* Marks `key_count` of `keys` from `first_index`. `*generation` becomes a strictly increasing timestamp. */
[[nodiscard]] bool state_mark_keys(State *state, Scope scope, Lane lane, const ByteSet *keys,
                                   uint32_t first_index, uint32_t key_count, int64_t *generation,
                                   GError **error);

/* Marks the failed keys whose retry is due at `now` (INT64_MAX: all), each in the lane where it failed. A
 * read transaction runs first, so that the write lock is acquired only if a key is due. */
[[nodiscard]] bool state_retry_failed_keys(State *state, Scope scope, int64_t now, bool *has_marked,
                                           GError **error);

/* `*is_delivered` becomes whether every mark in `lane` up to `generation` was delivered or has failed. */
[[nodiscard]] bool state_check_delivery(State *state, Scope scope, Lane lane, int64_t generation,
                                        bool *is_delivered, GError **error);
