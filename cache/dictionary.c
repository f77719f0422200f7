#include "cache/dictionary.h"

Dictionary *dictionary_new(void) {
    return dictionary_ref(g_new0(Dictionary, 1));
}

Dictionary *dictionary_ref(Dictionary *dictionary) {
    if (dictionary)
        dictionary->reference_count++;
    return dictionary;
}

void dictionary_unref(Dictionary *dictionary) {
    if (!dictionary || --dictionary->reference_count)
        return;
    byte_set_clear(&dictionary->keys);
    buffer_clear(&dictionary->values);
    vector_clear(&dictionary->value_end_offsets);
    g_free(dictionary);
}

void dictionary_add(Dictionary *dictionary, Bytes key, Bytes json) {
    if (byte_set_add(&dictionary->keys, key) < dictionary->value_end_offsets.count)
        return;
    buffer_append(&dictionary->values, json);
    vector_append(&dictionary->value_end_offsets, dictionary->values.size);
}

void dictionary_find_batch(const Dictionary *dictionary, const ByteSet *keys, uint32_t first_index,
                           uint32_t count, Bytes *values) {
    uint32_t indexes[DICTIONARY_BATCH_SIZE];
    for (uint32_t i = 0; i < count; i++)
        byte_set_prefetch(&dictionary->keys, byte_set_get(keys, first_index + i));
    for (uint32_t i = 0; i < count; i++) {
        indexes[i] = byte_set_find(&dictionary->keys, byte_set_get(keys, first_index + i));
        if (indexes[i] != BYTE_SET_ABSENT)
            __builtin_prefetch(&dictionary->value_end_offsets.items[indexes[i]]);
    }
    for (uint32_t i = 0; i < count; i++) {
        values[i] = indexes[i] == BYTE_SET_ABSENT ? (Bytes){} : dictionary_get_value(dictionary, indexes[i]);
        __builtin_prefetch(values[i].data);
    }
}

GPtrArray *dictionary_array_new(size_t count) {
    GPtrArray *dictionaries = g_ptr_array_new_with_free_func((GDestroyNotify)dictionary_unref);
    g_ptr_array_set_size(dictionaries, (gint)count);
    return dictionaries;
}
