#include "export/document/value/raw_json.h"

#include "tests/unit.h"

/* The padding moves each escape sequence and bracket across the boundaries of the 64-byte blocks. */
TEST(value_length_is_independent_of_block_alignment) {
    static const char *const string_suffixes[] = {"",     "}]",        "{[",       "\\\"}",
                                                  "\\\\", "\\\\\\\"]", "\\\\\\\\", "\\n\u00dd\u06fb"};
    for (size_t i = 0; i < G_N_ELEMENTS(string_suffixes); i++) {
        for (int padding_size = 0; padding_size < 200; padding_size++) {
            g_autofree char *value =
                g_strdup_printf("{\"a\":[\"%*s%s\",{},[1]]}", padding_size, "", string_suffixes[i]);
            g_autofree char *text = g_strconcat(value, ",\"b\":{}}", nullptr);
            size_t value_size = strlen(value);
            CU_ASSERT_EQUAL(raw_json_scan_value(bytes_from_string(text)), value_size);
            CU_ASSERT_EQUAL(raw_json_scan_value((Bytes){text, value_size}), value_size);
            CU_ASSERT_EQUAL(raw_json_scan_value((Bytes){text, value_size - 1}), 0);
        }
    }
}
