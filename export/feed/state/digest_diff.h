/* Compares the digests that a sweep or a run observed with the stored ones, in both directions. The observed
 * digests are written to a temporary file on a separate connection, so a diff needs little memory and blocks
 * no writer. */
#pragma once

#include "export/feed/state/state.h"

typedef struct DigestDiff DigestDiff;

DigestDiff *digest_diff_new(State *state, Scope scope);
void digest_diff_free(DigestDiff *diff);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DigestDiff, digest_diff_free)

/* Compares with the digests passed to digest_diff_add_expected instead of the feed's. Not thread-safe. */
DigestDiff *digest_diff_new_without_state(void);
void digest_diff_add_expected(DigestDiff *diff, Bytes key, uint64_t hash);
bool digest_diff_is_expected(DigestDiff *diff, Bytes key);

/* Thread-safe. A failure is reported by digest_diff_finish. */
void digest_diff_add_observed(DigestDiff *diff, Bytes key, uint64_t hash);

/* `hash` is the observed one; null for a key that has a stored digest but was not observed. */
typedef bool (*DifferenceVisitor)(void *context, Bytes key, const uint64_t *hash, GError **error);

/* Visits the keys that differ in ascending order. `visit` may run state transactions. */
[[nodiscard]] bool digest_diff_finish(DigestDiff *diff, DifferenceVisitor visit, void *context,
                                      GError **error);
