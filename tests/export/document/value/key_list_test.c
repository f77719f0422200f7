#include "export/document/value/key_list.h"
#include "tests/unit.h"

static const Column INTEGER_COLUMN = {.name = "video_id", .data_type = "bigint", .format.type = TYPE_INTEGER};
static const Column DECIMAL_COLUMN = {
    .name = "price", .data_type = "decimal", .format = {.type = TYPE_DECIMAL, .decimals = 1}};
static const Column TEXT_COLUMN = {.name = "sku", .data_type = "varchar", .format.type = TYPE_TEXT};

static bool parse_key_list(const Column *first_column, const Column *second_column, Bytes text, KeyList *list,
                           GError **error) {
    g_autoptr(GPtrArray) columns = g_ptr_array_new();
    g_ptr_array_add(columns, (void *)first_column);
    if (second_column)
        g_ptr_array_add(columns, (void *)second_column);
    Key key = {columns, (const char *[]){first_column == &TEXT_COLUMN ? "code" : "id", "code"},
               (Conversion[]){AS_NATURAL, AS_NATURAL}};
    return key_list_parse(&key, text, list, error) && key_list_check(list, error);
}

/* `expected` has any heading in parentheses and each key in angle brackets, or is "rejected". */
static void assert_parsed_keys(const Column *first_column, const Column *second_column, Bytes list,
                               const char *expected, unsigned line) {
    g_auto(KeyList) parsed = {};
    g_auto(Buffer) actual = {};
    g_autoptr(GError) error = nullptr;
    parse_key_list(first_column, second_column, list, &parsed, &error);
    if (parsed.skipped_heading)
        buffer_printf(&actual, "(%s)", parsed.skipped_heading);
    for (uint32_t i = 0; i < parsed.keys.count; i++) {
        Bytes key = byte_set_get(&parsed.keys, i);
        buffer_printf(&actual, "<%.*s>", (int)key.size, key.data);
    }
    unit_assert_bytes(error_has_code(error, ERROR_USAGE) ? BYTES("rejected") : buffer_get_bytes(&actual),
                      expected, __FILE__, line);
}

#define ASSERT_INTEGER_KEYS(list, expected)                                                                  \
    assert_parsed_keys(&INTEGER_COLUMN, nullptr, BYTES(list), expected, __LINE__)
#define ASSERT_TEXT_KEYS(list, expected)                                                                     \
    assert_parsed_keys(&TEXT_COLUMN, nullptr, BYTES(list), expected, __LINE__)
#define ASSERT_COMPOSITE_KEYS(list, expected)                                                                \
    assert_parsed_keys(&INTEGER_COLUMN, &TEXT_COLUMN, BYTES(list), expected, __LINE__)

TEST(integer_keys_split_at_any_separator_and_are_deduplicated) {
    ASSERT_INTEGER_KEYS("1,2 3;4\t5\r\n\r\n6,", "<1><2><3><4><5><6>");
    ASSERT_INTEGER_KEYS("\uFEFF 2, 1, 002, +1", "<2><1>");
    ASSERT_INTEGER_KEYS("\"1\" '2',\"\",\"3\"", "<1><2><3>");
    ASSERT_INTEGER_KEYS(" ,\n", "");
    ASSERT_INTEGER_KEYS("", "");
}

TEST(arrays_of_numbers_accept_non_strict_json) {
    ASSERT_INTEGER_KEYS("[1, \"2\", 9007199254740993]", "<1><2><9007199254740993>");
    ASSERT_INTEGER_KEYS("['1', '2',]", "<1><2>");
    ASSERT_INTEGER_KEYS("[ ]", "");
}

TEST(one_invalid_integer_rejects_the_list) {
    ASSERT_INTEGER_KEYS("1,abc", "rejected");
    ASSERT_INTEGER_KEYS("1.2E+17", "rejected");
    ASSERT_INTEGER_KEYS("[1,null]", "rejected");
    ASSERT_INTEGER_KEYS("[[1]]", "rejected");
    ASSERT_INTEGER_KEYS("[1,2", "rejected");
    ASSERT_INTEGER_KEYS("\"1", "rejected");
    ASSERT_INTEGER_KEYS("1\0002", "rejected");
}

TEST(text_keys_preserve_inner_spaces_and_quoted_content) {
    ASSERT_TEXT_KEYS(" a b ,\"c;d\"\r\n", "<a b><c;d>");
    ASSERT_TEXT_KEYS("\"a,b\",\" c \",'d\ne'", "<a,b>< c ><d\ne>");
    ASSERT_TEXT_KEYS("\"say \"\"hi\"\"\"", "<say \"hi\">");
    ASSERT_TEXT_KEYS("\"say \"\"hi\"\"\",x", "<say \"hi\"><x>");
    ASSERT_TEXT_KEYS("a,\"\"", "<a><>");
    ASSERT_TEXT_KEYS("a,A", "<a><A>");
}

TEST(quotes_and_brackets_that_enclose_no_list_are_part_of_the_text) {
    ASSERT_TEXT_KEYS("'tis,o'clock", "<'tis><o'clock>");
    ASSERT_TEXT_KEYS("[draft]", "<[draft]>");
    ASSERT_TEXT_KEYS("'", "<'>");
}

TEST(arrays_of_text_must_be_json) {
    ASSERT_TEXT_KEYS("[\"a,b\", \"\\u00e9\", 7]", "<a,b><é><7>");
    ASSERT_TEXT_KEYS("[\"a\",]", "rejected");
    ASSERT_TEXT_KEYS("['a']", "rejected");
}

TEST(composite_keys_parse_individually_by_line_or_from_an_array) {
    ASSERT_COMPOSITE_KEYS("[1, \"a\"]", "<[1,\"a\"]>");
    ASSERT_COMPOSITE_KEYS("[1,\"a,]\"],\r\n[2,\"\\\"]\"],", "<[1,\"a,]\"]><[2,\"\\\"]\"]>");
    ASSERT_COMPOSITE_KEYS("[[1,\"a\"], [2,\"b\"], [1,\"a\"]]", "<[1,\"a\"]><[2,\"b\"]>");
    ASSERT_COMPOSITE_KEYS("[\"[1,\\\"a\\\"]\"]", "<[1,\"a\"]>");
    ASSERT_COMPOSITE_KEYS("\"[1,\"\"a\"\"]\"", "<[1,\"a\"]>");
    ASSERT_COMPOSITE_KEYS("[1]", "rejected");
    ASSERT_COMPOSITE_KEYS("1,a", "rejected");
    ASSERT_COMPOSITE_KEYS("[1,\"a", "rejected");
}

TEST(the_limit_counts_distinct_keys) {
    g_auto(Buffer) list = {};
    g_auto(KeyList) parsed = {};
    g_autoptr(GError) error = nullptr;
    for (int n = 0; n <= MAX_LISTED_KEY_COUNT; n++)
        buffer_printf(&list, "%d,", n % MAX_LISTED_KEY_COUNT);
    CU_ASSERT(parse_key_list(&INTEGER_COLUMN, nullptr, buffer_get_bytes(&list), &parsed, nullptr));
    CU_ASSERT_EQUAL(parsed.keys.count, MAX_LISTED_KEY_COUNT);
    CU_ASSERT_FALSE(parse_key_list(&INTEGER_COLUMN, nullptr, BYTES("-1"), &parsed, &error));
    CU_ASSERT(error_has_code(error, ERROR_TOO_LARGE));
}

TEST(truncated_or_wrapped_json_is_rejected) {
    ASSERT_TEXT_KEYS("[\"a\", \"b\"", "rejected");
    ASSERT_TEXT_KEYS("[\n  \"a\",\n", "rejected");
    ASSERT_TEXT_KEYS("{\"other\": [\"a\"]}", "rejected");
    ASSERT_TEXT_KEYS("// exported today\n[\"a\"]", "rejected");
    ASSERT_TEXT_KEYS("{a},'[\"b'", "<{a}><[\"b>");
}

TEST(integers_accept_a_zero_fraction_within_double_precision) {
    ASSERT_INTEGER_KEYS("1.0,-20.0,999999999999999.0", "<1><-20><999999999999999>");
    ASSERT_INTEGER_KEYS("[1.0]", "<1>");
    ASSERT_INTEGER_KEYS("9007199254740992.0", "rejected");
    ASSERT_INTEGER_KEYS("1.000", "rejected");
    ASSERT_INTEGER_KEYS("1..0", "rejected");
    ASSERT_TEXT_KEYS("1.0", "<1.0>");
}

TEST(a_heading_is_skipped_and_reported) {
    ASSERT_INTEGER_KEYS("id\n1\n2\n", "(id)<1><2>");
    ASSERT_INTEGER_KEYS("\uFEFF\r\nVideo ID\r\n1,\r\n\r\n2\u00A0\r\n", "(Video ID)<1><2>");
    ASSERT_INTEGER_KEYS("视频编号\n1", "(视频编号)<1>");
    ASSERT_TEXT_KEYS("Code\nA-1\n\"B,2\"", "(Code)<A-1><B,2>");
    ASSERT_TEXT_KEYS("\"sku\"\nA-1", "(\"sku\")<A-1>");
    ASSERT_COMPOSITE_KEYS("key\n[1,\"a\"]", "(key)<[1,\"a\"]>");
}

TEST(a_mistyped_first_key_or_a_single_word_is_not_a_heading) {
    ASSERT_INTEGER_KEYS("l23\n4", "rejected");
    ASSERT_INTEGER_KEYS("abc\n", "rejected");
    ASSERT_TEXT_KEYS("code,name\n", "rejected");
    ASSERT_TEXT_KEYS("apple\npear", "<apple><pear>");
}

TEST(the_column_named_after_the_key_is_used) {
    ASSERT_TEXT_KEYS("code,name\nA-1,x\nB-2,y", "(code,name)<A-1><B-2>");
    ASSERT_TEXT_KEYS("name;CODE\n\"x;\ny\";A,1\n;\n", "(name;CODE)<A,1>");
    ASSERT_TEXT_KEYS("sku,code\nx,A-1", "(sku,code)<A-1>");
    ASSERT_INTEGER_KEYS("title\tid\n\t1\na, b\t2\n", "(title\tid)<1><2>");
    ASSERT_INTEGER_KEYS("\tid\n0\t7\n", "(id)<7>");
    ASSERT_INTEGER_KEYS("views,Video ID\n12,345", "(views,Video ID)<345>");
    ASSERT_COMPOSITE_KEYS("code,x,id\n\"a,\"\"\",y,01", "(code,x,id)<[1,\"a,\\\"\"]>");
}

TEST(a_table_without_exactly_one_key_column_is_rejected) {
    ASSERT_INTEGER_KEYS("album,views\n1,2", "rejected");
    ASSERT_INTEGER_KEYS("id,id\n1,2", "rejected");
    ASSERT_INTEGER_KEYS("1\t10\n2\t20\n", "rejected");
    ASSERT_COMPOSITE_KEYS("id,name\n1,a", "rejected");
    ASSERT_TEXT_KEYS("item,name\nA-1,x", "rejected");
    ASSERT_TEXT_KEYS("A-1,x\nB-2,y", "rejected");
}

TEST(a_malformed_row_is_rejected) {
    ASSERT_TEXT_KEYS("name,code,note\nx,y,A-1,", "rejected");
    ASSERT_TEXT_KEYS("code,name\nA-1,x\n1 row", "rejected");
    ASSERT_TEXT_KEYS("code,name\n,x", "rejected");
    ASSERT_TEXT_KEYS("code\na,b", "rejected");
    ASSERT_TEXT_KEYS("code\na\ncode\nb", "rejected");
    ASSERT_TEXT_KEYS("code\tname\nNULL\tx", "rejected");
    ASSERT_TEXT_KEYS("code\na\\\\b", "rejected");
}

#define BORDER "+----+------+\n"
#define BOXED_TABLE                                                                                          \
    "mysql> SELECT id, code\n    -> FROM t;\n" BORDER "| id | code |\n" BORDER                               \
    "|  1 | a,b  |\n| 20 | 'c'd |\n" BORDER "2 rows in set (0.00 sec)\n\nmysql> "

TEST(the_boxed_table_of_the_mysql_client_is_parsed) {
    ASSERT_INTEGER_KEYS(BOXED_TABLE, "(id | code)<1><20>");
    ASSERT_TEXT_KEYS(BOXED_TABLE, "(id | code)<a,b><'c'd>");
    ASSERT_COMPOSITE_KEYS(BOXED_TABLE, "(id | code)<[1,\"a,b\"]><[20,\"'c'd\"]>");
    ASSERT_INTEGER_KEYS("+---+\n| 1 |\n| 2 |\n+---+\n", "<1><2>");
}

TEST(an_ambiguous_boxed_table_is_rejected) {
    ASSERT_TEXT_KEYS(BORDER "| name |\n" BORDER "| x |\n" BORDER, "rejected");
    ASSERT_TEXT_KEYS(BORDER "| code |\n" BORDER "| a|b |\n" BORDER, "rejected");
    ASSERT_TEXT_KEYS(BORDER "| code |\n" BORDER "| a\nb |\n" BORDER, "rejected");
    ASSERT_TEXT_KEYS(BORDER "| code |\n" BORDER "|  a |\n" BORDER, "rejected");
    ASSERT_INTEGER_KEYS(BORDER "| 1 | 2 |\n" BORDER, "rejected");
}

TEST(thousands_separators_and_decimal_commas_are_rejected) {
    const char *const lists[] = {"12,345\n1,042", "7\n12,345",   "1,042",      "12,345, 13,456",
                                 "12 345\n7",     "12\u00A0345", "12，345\n7", "id\n12,345",
                                 "\"12,345\"",    "1,234.0\n7",  "12.345"};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        assert_parsed_keys(&INTEGER_COLUMN, nullptr, bytes_from_string(lists[i]), "rejected", __LINE__);
    assert_parsed_keys(&DECIMAL_COLUMN, nullptr, BYTES("1,5\n2,5"), "rejected", __LINE__);
    ASSERT_INTEGER_KEYS("100,200\n", "<100><200>");
    ASSERT_INTEGER_KEYS("1,2\n3,4", "<1><2><3><4>");
    ASSERT_INTEGER_KEYS("001,002\n003", "<1><2><3>");
    ASSERT_INTEGER_KEYS("[1,200,\n300]", "<1><200><300>");
}

TEST(numeric_keys_accept_unicode_separators_and_an_ids_member) {
    ASSERT_INTEGER_KEYS("1，2、3；4\u30005", "<1><2><3><4><5>");
    ASSERT_INTEGER_KEYS("1\u00A0\n\u200B2\u200B,3", "<1><2><3>");
    ASSERT_INTEGER_KEYS("{\"ids\": [1, 2]}\u00A0", "<1><2>");
    ASSERT_INTEGER_KEYS("{\"ids\": [1], \"except\": [1]}", "rejected");
    ASSERT_TEXT_KEYS("{\"ids\": [\"a\"]}", "<a>");
}

TEST(ambiguous_text_keys_are_accepted_only_in_a_json_array) {
    const char *const lists[] = {"a;b",
                                 "a\tb",
                                 "a，b",
                                 "a\u00A0",
                                 "\u200Ba",
                                 "NULL",
                                 "[a, b]",
                                 "('a','b')",
                                 "'a' 'b'",
                                 "\"a\"b",
                                 "“a”",
                                 "Cafe\u0301",
                                 "a\x1B[0m",
                                 "code,price\nA-1,3\nTotal,3",
                                 "# note\na",
                                 "Report\ncode\na",
                                 "Product Code\na",
                                 "| a |",
                                 "*** 1. row ***"};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        assert_parsed_keys(&TEXT_COLUMN, nullptr, bytes_from_string(lists[i]), "rejected", __LINE__);
    ASSERT_TEXT_KEYS("[\"code\",\"NULL\",\"a;b\"]", "<code><NULL><a;b>");
}

static char *get_error_message(const Column *column, Bytes text) {
    g_auto(KeyList) parsed = {};
    g_autoptr(GError) error = nullptr;
    return g_strdup(parse_key_list(column, nullptr, text, &parsed, &error) ? "" : error->message);
}

TEST(invalid_items_are_reported_with_their_line_numbers) {
    g_autofree char *message = get_error_message(&INTEGER_COLUMN, BYTES("\n1\r\nx\r\n2,y"));
    ASSERT_BYTES(bytes_from_string(message), "nothing was sent: line 3: `x` is not a key of this dataset, "
                                             "whose key is (id bigint); line 4: `y` is not a key");
}

TEST(at_most_20_invalid_items_are_reported) {
    g_auto(Buffer) text = {};
    for (int i = 1; i <= 30; i++)
        buffer_printf(&text, "x%d\n", i);
    g_autofree char *message = get_error_message(&INTEGER_COLUMN, buffer_get_bytes(&text));
    CU_ASSERT(g_str_has_suffix(message, "`x20` is not a key; more items are invalid"));
}

TEST(utf16_and_latin1_are_rejected_as_not_utf8) {
    const Bytes lists[] = {BYTES("\xFF\xFEx\0"), BYTES("x\0y\0"), BYTES("caf\xE9")};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        g_autofree char *message = get_error_message(&TEXT_COLUMN, lists[i]);
        CU_ASSERT_PTR_NOT_NULL(strstr(message, "not UTF-8"));
    }
}
