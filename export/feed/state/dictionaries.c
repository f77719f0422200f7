#include "export/feed/state/dictionaries.h"

#include "base/hash.h"
#include "export/feed/state/digests.h"

bool state_register_dictionary(State *state, const char *name, Scope *scope, uint64_t *fingerprint,
                               GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    *scope = state_get_scope(state, "dictionary", name);
    *fingerprint = (uint64_t)state_get_integer(state, *scope, FACT_DEFINITION);
    return transaction_commit(&transaction, error);
}

bool state_save_dictionary_hashes(State *state, Scope scope, const Dictionary *dictionary,
                                  const ByteSet *changed_keys, uint64_t fingerprint, GError **error) {
    g_auto(Transaction) transaction = transaction_begin_write(state);
    for (uint32_t i = 0; i < changed_keys->count; i++) {
        Bytes key = byte_set_get(changed_keys, i), value = dictionary_find(dictionary, key);
        if (value.data)
            digests_set(state, scope, key, hash_bytes(value));
        else
            digests_remove(state, scope, key);
    }
    state_set_integer(state, scope, FACT_DEFINITION, (int64_t)fingerprint);
    return transaction_commit(&transaction, error);
}
