#include "export/setup/check/table_secrets.h"

#include "base/log.h"
#include "db/result.h"
#include "db/sql.h"
#include "export/setup/check/secret_patterns.h"

/* Rows are read from each end of the key. Every row of a name/value table may be a different setting. */
constexpr unsigned SAMPLE_ROW_COUNT = 200;
constexpr unsigned ENTRY_SAMPLE_ROW_COUNT = 5'000;
constexpr unsigned MAX_SAMPLED_VALUE_LENGTH = 4'096;
constexpr unsigned MAX_ENTRY_TABLE_COLUMN_COUNT = 7;
constexpr unsigned MAX_ENTRY_NAME_COUNT = 20;
constexpr unsigned MAX_ENTRY_NAME_LENGTH = 64;

typedef struct {
    bool has_value, has_random_value, has_secret_value;
} ColumnSample;

typedef struct {
    Arena *arena;
    const Table *table;
    const Column *entry_value_column; /* null unless this is a name/value table */
    GPtrArray *entry_name_columns;
    ColumnSample *samples; /* parallel to the table's columns */

    const Column *matched_name_column;
    GPtrArray *secret_entry_names;
    bool has_unlisted_secret_entry;
} TableSampler;

static bool is_string_column(const Column *column) {
    ValueType type = column->format.type;
    return (type == TYPE_TEXT || type == TYPE_JSON || type == TYPE_BINARY) && !column->labels;
}

static bool has_secret_name(const Column *column) {
    /* A PIN may be a number, but a flag, a time or an integer such as `token_id` is not a secret. */
    bool is_secret_type = is_string_column(column) ||
                          ((column->format.type == TYPE_INTEGER || column->format.type == TYPE_DECIMAL) &&
                           !g_str_equal(column->data_type, "tinyint") &&
                           !g_regex_match_simple("(?i:_id)$|[^A-Z]I[dD]$", column->name, 0, 0));
    return is_secret_type && secrets_match_name(NAME_SECRET, column->name) &&
           !secrets_match_name(NAME_SECRET_METADATA, column->name);
}

static bool has_column_name(const Table *table, NameKind kind) {
    for (guint i = 0; i < table->columns->len; i++)
        if (secrets_match_name(kind, columns_get(table->columns, i)->name))
            return true;
    return false;
}

/* The name alone is not enough for `sessions` or `tokens`, which may be lectures or currencies. */
static bool is_credential_table(const Table *table) {
    if (secrets_match_name(NAME_CREDENTIAL_TABLE, table->name))
        return true;
    return secrets_match_name(NAME_SESSION_TABLE, table->name) && has_column_name(table, NAME_SESSION_COLUMN);
}

static void find_entry_columns(TableSampler *sampler) {
    const GPtrArray *columns = sampler->table->columns;
    /* A wide table with `name` and `data` columns stores entities, whose names are content. */
    if (columns->len > MAX_ENTRY_TABLE_COLUMN_COUNT &&
        !secrets_match_name(NAME_SETTINGS_TABLE, sampler->table->name))
        return;
    const Column *value_column = nullptr;
    for (guint i = 0; i < columns->len; i++) {
        const Column *column = columns_get(columns, i);
        if (column->format.type == TYPE_TEXT && secrets_match_name(NAME_ENTRY_NAME_COLUMN, column->name))
            g_ptr_array_add(sampler->entry_name_columns, (void *)column);
        else if (!value_column && is_string_column(column) &&
                 secrets_match_name(NAME_ENTRY_VALUE_COLUMN, column->name))
            value_column = column;
    }
    sampler->entry_value_column = sampler->entry_name_columns->len ? value_column : nullptr;
}

/* The name is printed, so it must be an identifier that cannot itself be a secret. */
static bool is_printable_entry_name(Bytes name) {
    return name.size && name.size <= MAX_ENTRY_NAME_LENGTH &&
           strspn(name.data, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-./") == name.size &&
           !secrets_is_random_value(name) && !secrets_is_secret_value(name);
}

static void record_secret_entry(TableSampler *sampler, const Column *name_column, Bytes name) {
    GPtrArray *names = sampler->secret_entry_names;
    if (!sampler->matched_name_column)
        sampler->matched_name_column = name_column;
    bool is_listable = name_column == sampler->matched_name_column && is_printable_entry_name(name);
    if (is_listable && g_ptr_array_find_with_equal_func(names, name.data, g_str_equal, nullptr))
        return;
    if (is_listable && names->len < MAX_ENTRY_NAME_COUNT)
        g_ptr_array_add(names, (void *)arena_strdup(sampler->arena, name.data));
    else
        sampler->has_unlisted_secret_entry = true;
}

static Bytes get_sampled_value(const TableSampler *sampler, const Result *rows, size_t row_index,
                               const Column *column) {
    guint column_index = 0;
    g_ptr_array_find(sampler->table->columns, column, &column_index);
    return result_get_bytes(rows, row_index, column_index);
}

static void inspect_entry(TableSampler *sampler, const Result *rows, size_t row_index) {
    const Column *name_column = nullptr;
    Bytes name = {};
    for (guint i = 0; i < sampler->entry_name_columns->len; i++) {
        name_column = columns_get(sampler->entry_name_columns, i);
        name = get_sampled_value(sampler, rows, row_index, name_column);
        /* A title such as "The Secret Garden" is not the name of a setting. */
        if (name.size && !strchr(name.data, ' ') && secrets_is_secret_entry_name(name.data)) {
            record_secret_entry(sampler, name_column, name);
            return;
        }
    }
    Bytes value = get_sampled_value(sampler, rows, row_index, sampler->entry_value_column);
    bool is_random_key =
        name.size && secrets_match_name(NAME_KEY_OR_CODE, name.data) && secrets_is_random_value(value);
    if (is_random_key || secrets_is_secret_value(value))
        record_secret_entry(sampler, name_column, name);
}

static void inspect_row(TableSampler *sampler, const Result *rows, size_t row_index) {
    const GPtrArray *columns = sampler->table->columns;
    for (guint i = 0; i < columns->len; i++) {
        Bytes value = result_get_bytes(rows, row_index, i);
        ColumnSample *sample = &sampler->samples[i];
        if (!value.size || columns_get(columns, i) == sampler->entry_value_column)
            continue;
        sample->has_value = true;
        sample->has_random_value = sample->has_random_value || secrets_is_random_value(value);
        sample->has_secret_value = sample->has_secret_value || secrets_is_secret_value(value);
    }
    if (sampler->entry_value_column)
        inspect_entry(sampler, rows, row_index);
}

/* The result has one column for each column of `table`; unsampled columns are NULL. */
static Result *query_sample(Connection *connection, const Table *table, bool is_descending,
                            unsigned row_count, GError **error) {
    g_auto(Buffer) sql = {};
    for (guint i = 0; i < table->columns->len; i++) {
        const Column *column = columns_get(table->columns, i);
        sql_append(&sql, i ? ", " : "SELECT ");
        if (is_string_column(column) || column_is_enum(column))
            buffer_printf(&sql, "LEFT(%s, %u)", column->quoted_name, MAX_SAMPLED_VALUE_LENGTH);
        else
            sql_append(&sql, "NULL");
    }
    buffer_printf(&sql, " FROM %s", table->quoted_name);
    for (guint i = 0; is_descending && i < table->identity->columns->len; i++)
        buffer_printf(&sql, "%s%s DESC", i ? ", " : " ORDER BY ",
                      columns_get(table->identity->columns, i)->quoted_name);
    buffer_printf(&sql, " LIMIT %u", row_count);
    return result_query(connection, buffer_get_string(&sql), error);
}

static bool sample_rows(TableSampler *sampler, Connection *connection, GError **error) {
    const Table *table = sampler->table;
    unsigned row_count = sampler->entry_value_column ? ENTRY_SAMPLE_ROW_COUNT : SAMPLE_ROW_COUNT;
    /* The last rows are read only if an index returns them without a sort. */
    unsigned query_count =
        table->identity && table_find_ordered_index(table, table->identity->columns) ? 2 : 1;
    for (unsigned query_index = 0; query_index < query_count; query_index++) {
        g_autoptr(Result) rows = query_sample(connection, table, query_index == 1, row_count, error);
        if (!rows)
            return false;
        for (size_t row_index = 0; row_index < rows->row_count; row_index++)
            inspect_row(sampler, rows, row_index);
        if (rows->row_count < row_count)
            break;
    }
    return true;
}

static bool is_secret_column(const TableSampler *sampler, guint column_index, bool has_credentials) {
    const Table *table = sampler->table;
    const Column *column = columns_get(table->columns, column_index);
    ColumnSample sample = sampler->samples[column_index];
    if (has_secret_name(column) || sample.has_secret_value)
        return true;
    if (!is_string_column(column))
        return false;
    if (has_credentials && secrets_match_name(NAME_CREDENTIAL_COLUMN, column->name))
        return true;
    if (table->identity && columns_contain(table->identity->columns, column))
        return false;
    if (sample.has_random_value && secrets_match_name(NAME_KEY_OR_CODE, column->name))
        return true;
    /* A reset code is empty until an account requests one. */
    return (sample.has_random_value || !sample.has_value) &&
           secrets_match_name(NAME_ACCOUNT_CODE, column->name) && has_column_name(table, NAME_PASSWORD);
}

static void classify_secret_entries(const TableSampler *sampler, TableSecrets *secrets) {
    secrets->entry_name_column = sampler->matched_name_column;
    secrets->entry_value_column = sampler->entry_value_column;
    /* Settings that include one secret probably include others with names that no pattern matches. */
    bool is_settings_table = secrets_match_name(NAME_SETTINGS_TABLE, sampler->table->name);
    if (is_settings_table && !secrets->table_reason)
        secrets->table_reason = "has settings that look like secrets";
    if (columns_contain(secrets->columns, sampler->entry_value_column))
        return;
    if (is_settings_table || sampler->has_unlisted_secret_entry)
        g_ptr_array_add(secrets->columns, (void *)sampler->entry_value_column);
    else
        secrets->entry_names = sampler->secret_entry_names;
}

bool table_secrets_find(Arena *arena, Connection *connection, const Table *table, TableSecrets *secrets,
                        GError **error) {
    TableSampler sampler = {.arena = arena,
                            .table = table,
                            .entry_name_columns = arena_new_array(arena),
                            .samples = arena_alloc(arena, ColumnSample, table->columns->len),
                            .secret_entry_names = arena_new_array(arena)};
    find_entry_columns(&sampler);
    g_autoptr(GError) sample_error = nullptr;
    if (!table->is_view && !sample_rows(&sampler, connection, &sample_error)) {
        if (!connection_is_usable(connection))
            return fail_with_cause(error, &sample_error);
        log_warning("cannot sample `%s`, so only its names are checked for secrets: %s", table->name,
                    sample_error->message);
    }

    bool has_credentials = is_credential_table(table);
    *secrets = (TableSecrets){.columns = arena_new_array(arena)};
    if (has_credentials)
        secrets->table_reason = "looks like a table of sessions or credentials";
    for (guint i = 0; i < table->columns->len; i++)
        if (is_secret_column(&sampler, i, has_credentials))
            g_ptr_array_add(secrets->columns, table->columns->pdata[i]);
    if (sampler.matched_name_column)
        classify_secret_entries(&sampler, secrets);
    if (!secrets->table_reason && secrets->columns->len == table->columns->len)
        secrets->table_reason = "has only columns that look like secrets";
    return true;
}
