#include "tests/export/document/build/fake_connection.h"

#include "base/vector.h"
#include "tests/unit.h"

constexpr size_t MAX_COLUMN_COUNT = 8;

typedef struct {
    const char *sql_substring, *types;
    char **rows; /* null if the query fails */
} ExpectedQuery;

struct FakeConnection {
    Arena *arena;
    VECTOR(ExpectedQuery) queries;
    size_t sent_query_count, next_row_index;
    char *values[MAX_COLUMN_COUNT];
    unsigned long sizes[MAX_COLUMN_COUNT];
};

FakeConnection *fake_connection_new() {
    FakeConnection *fake = g_new0(FakeConnection, 1);
    fake->arena = arena_new();
    return fake;
}

void fake_connection_free(FakeConnection *fake) {
    CU_ASSERT_EQUAL(fake->sent_query_count, fake->queries.count);
    vector_clear(&fake->queries);
    arena_free(fake->arena);
    g_free(fake);
}

static char **split_text(FakeConnection *fake, const char *text, const char *separator) {
    return arena_adopt(fake->arena, g_strsplit(text, separator, -1), (GDestroyNotify)g_strfreev);
}

void fake_connection_expect_query(FakeConnection *fake, const char *sql_substring, const char *types,
                                  const char *rows) {
    g_assert(strlen(types) <= MAX_COLUMN_COUNT);
    vector_append(&fake->queries, (ExpectedQuery){.sql_substring = sql_substring,
                                                  .types = types,
                                                  .rows = rows ? split_text(fake, rows, ";") : nullptr});
}

static const ExpectedQuery *get_current_query(const FakeConnection *fake) {
    return &fake->queries.items[fake->sent_query_count - 1];
}

bool connection_query(Connection *connection, Bytes sql, GError **error) {
    FakeConnection *fake = (FakeConnection *)connection;
    g_autofree char *text = g_strndup(sql.data, sql.size);
    if (fake->sent_query_count == fake->queries.count)
        return fail_with_code(error, ERROR_FAILED, "unexpected query: %s", text);
    fake->sent_query_count++;
    fake->next_row_index = 0;
    const ExpectedQuery *query = get_current_query(fake);
    if (!strstr(text, query->sql_substring))
        return fail_with_code(error, ERROR_FAILED, "expected `%s` in %s", query->sql_substring, text);
    if (!query->rows)
        return fail_with_code(error, ERROR_QUERY, "scripted failure");
    return true;
}

bool connection_query_columns(Connection *connection, Bytes sql, const bool *, size_t, GError **error) {
    return connection_query(connection, sql, error);
}

bool connection_next_row(Connection *connection, Row *row) {
    FakeConnection *fake = (FakeConnection *)connection;
    const ExpectedQuery *query = get_current_query(fake);
    if (!query->rows[fake->next_row_index])
        return false;
    char **values = split_text(fake, query->rows[fake->next_row_index++], ",");
    g_assert(g_strv_length(values) == strlen(query->types));
    for (size_t i = 0; values[i]; i++) {
        bool is_null = g_str_equal(values[i], "NULL");
        fake->values[i] = is_null ? nullptr : values[i];
        fake->sizes[i] = is_null ? 0 : strlen(values[i]);
    }
    *row = (Row){fake->values, fake->sizes};
    return true;
}

ValueFormat connection_get_column_format(const Connection *connection, size_t column_index) {
    const char *types = get_current_query((const FakeConnection *)connection)->types;
    g_assert(column_index < strlen(types));
    char letter = types[column_index];
    return (ValueFormat){.type = letter == 'i' ? TYPE_INTEGER : letter == 'd' ? TYPE_DATETIME : TYPE_TEXT};
}

bool connection_finish_query(Connection *, GError **) {
    return true;
}

bool connection_check_truncation(Connection *, GError **) {
    return true;
}

int64_t connection_get_round_trip_time(const Connection *) {
    return 0;
}
