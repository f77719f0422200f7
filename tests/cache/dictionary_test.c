#include "cache/dictionary.h"
#include "tests/unit.h"

TEST(duplicate_key_keeps_first_value) {
    g_autoptr(Dictionary) dictionary = dictionary_new();
    dictionary_add(dictionary, BYTES("1"), BYTES("\"drama\""));
    dictionary_add(dictionary, BYTES("1"), BYTES("\"again\""));
    dictionary_add(dictionary, BYTES(""), BYTES("null"));
    ASSERT_BYTES(dictionary_find(dictionary, BYTES("1")), "\"drama\"");
    ASSERT_BYTES(dictionary_find(dictionary, BYTES("")), "null");
    CU_ASSERT_PTR_NULL(dictionary_find(dictionary, BYTES("2")).data);
}

TEST(reference_outlives_dictionary_array) {
    GPtrArray *dictionaries = dictionary_array_new(2);
    dictionaries->pdata[1] = dictionary_new();
    dictionary_add(dictionaries->pdata[1], BYTES("a"), BYTES("1"));
    g_autoptr(Dictionary) pinned = dictionary_ref(dictionaries->pdata[1]);
    g_ptr_array_unref(dictionaries);
    ASSERT_BYTES(dictionary_find(pinned, BYTES("a")), "1");
}
