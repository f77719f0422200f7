/* Transactions on the entry hashes of a dictionary whose changes the binary log omits. */
#pragma once

#include "cache/dictionary.h"
#include "export/feed/state/state.h"

/* Creates the scope if it is new. `*fingerprint` is that of the stored hashes' definition; 0 if it has none.
 */
[[nodiscard]] bool state_register_dictionary(State *state, const char *name, Scope *scope,
                                             uint64_t *fingerprint, GError **error);

/* Stores the hash of each of `changed_keys`, and removes the hashes of the keys that are absent from
 * `dictionary`. */
[[nodiscard]] bool state_save_dictionary_hashes(State *state, Scope scope, const Dictionary *dictionary,
                                                const ByteSet *changed_keys, uint64_t fingerprint,
                                                GError **error);
