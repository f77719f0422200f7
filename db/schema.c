#include "db/schema.h"

#include "base/suggest.h"
#include "db/grants.h"
#include "db/identifier.h"
#include "db/result.h"
#include "db/sql.h"

static const char UNKNOWN_LABEL[] = "\xFF"; /* equal to no UTF-8 text */

/* Parses the labels of a column type such as `enum('a','it''s')`. */
static GPtrArray *parse_labels(Arena *arena, const char *column_type) {
    GPtrArray *labels = arena_new_array(arena);
    for (const char *c = strchr(column_type, '\''); c; c = strchr(c + 1, '\'')) {
        g_auto(Buffer) label = {};
        for (c++; *c && (*c != '\'' || c[1] == '\''); c++) {
            bool escaped = *c == '\\' && c[1];
            c += escaped || *c == '\'';
            buffer_append_char(&label, (char)(escaped && *c == 'n'   ? '\n'
                                              : escaped && *c == 'r' ? '\r'
                                                                     : *c));
        }
        g_ptr_array_add(labels, (void *)arena_strdup(arena, buffer_get_string(&label)));
        if (!*c)
            break;
    }
    return labels;
}

static Column *read_column(Arena *arena, const Result *rows, size_t row_index) {
    enum {
        NAME,
        DATA_TYPE,
        COLUMN_TYPE,
        CHARSET,
        COLLATION,
        LENGTH,
        NULLABLE,
        AUTO_UPDATES,
        VIRTUAL,
        EXPRESSION,
        ORDINAL_POSITION
    };
    Column *column = arena_alloc(arena, Column, 1);
    *column = (Column){
        .name = arena_strdup(arena, result_get_string(rows, row_index, NAME)),
        .quoted_name = sql_quote_identifier(arena, result_get_string(rows, row_index, NAME)),
        .position = (unsigned)result_get_unsigned(rows, row_index, ORDINAL_POSITION) - 1,
        .expression = arena_strdup(arena, result_get_string(rows, row_index, EXPRESSION)),
        .data_type = arena_strdup(arena, result_get_string(rows, row_index, DATA_TYPE)),
        .charset = arena_strdup(arena, result_get_string(rows, row_index, CHARSET)),
        .collation = arena_strdup(arena, result_get_string(rows, row_index, COLLATION)),
        .length = result_get_unsigned(rows, row_index, LENGTH),
        .nullable = result_cell_equals(rows, row_index, NULLABLE, "YES"),
        .auto_updates = result_get_unsigned(rows, row_index, AUTO_UPDATES),
        .is_virtual = result_get_unsigned(rows, row_index, VIRTUAL),
        .is_two_digit_year = result_cell_equals(rows, row_index, COLUMN_TYPE, "year(2)"),
    };
    if (result_cell_equals(rows, row_index, DATA_TYPE, "enum") ||
        result_cell_equals(rows, row_index, DATA_TYPE, "set"))
        column->labels = parse_labels(arena, result_get_string(rows, row_index, COLUMN_TYPE));
    return column;
}

static void set_surrogate_traits(Column *column, bool is_mariadb) {
    if (!column->charset)
        return;
    bool is_utf8mb3 = g_str_equal(column->charset, "utf8mb3") || g_str_equal(column->charset, "utf8");
    column->is_bmp_only = is_utf8mb3 || g_str_equal(column->charset, "ucs2");
    column->rejects_surrogates = !is_mariadb && column->format.type != TYPE_BINARY;
    column->format.is_selected_as_binary = !is_mariadb && is_utf8mb3 && !column->labels;
}

static bool load_columns(Arena *arena, Connection *connection, Table *table, const char *filter,
                         GError **error) {
    g_autofree char *sql = g_strconcat(
        "SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME, "
        "COALESCE(CHARACTER_MAXIMUM_LENGTH, NUMERIC_PRECISION), IS_NULLABLE, EXTRA LIKE '%on update%', "
        "EXTRA LIKE '%VIRTUAL%', GENERATION_EXPRESSION, ORDINAL_POSITION FROM information_schema.COLUMNS "
        "WHERE ",
        filter, " ORDER BY ORDINAL_POSITION", nullptr);
    g_autoptr(Result) rows = result_query(connection, sql, error);
    if (!rows)
        return false;
    g_auto(Buffer) select_sql = {};
    sql_append(&select_sql, "SELECT 1");
    for (size_t row_index = 0; row_index < rows->row_count; row_index++) {
        Column *column = read_column(arena, rows, row_index);
        g_ptr_array_add(table->columns, column);
        buffer_printf(&select_sql, ", %s", column->quoted_name);
    }
    /* Only result set metadata distinguishes MariaDB's JSON from LONGTEXT. */
    buffer_printf(&select_sql, " FROM %s LIMIT 0", table->quoted_name);
    g_autoptr(Result) empty_result = result_query(connection, buffer_get_string(&select_sql), error);
    if (!empty_result)
        return false;
    for (guint i = 0; i < table->columns->len; i++) {
        Column *column = table->columns->pdata[i];
        column->format = empty_result->formats[i + 1];
        set_surrogate_traits(column, connection_is_mariadb(connection));
    }
    return true;
}

static bool has_nullable_column(const Index *index) {
    for (guint i = 0; i < index->columns->len; i++)
        if (columns_get(index->columns, i)->nullable)
            return true;
    return false;
}

static bool load_indexes(Arena *arena, Connection *connection, Table *table, GError **error) {
    g_autofree char *sql = g_strconcat("SHOW INDEX FROM ", table->quoted_name, nullptr);
    g_autoptr(Result) rows = result_query(connection, sql, error);
    if (!rows)
        return false;
    Index *index = nullptr;
    for (size_t row_index = 0; row_index < rows->row_count; row_index++) {
        const char *name = result_get_string(rows, row_index, result_find_column(rows, "Key_name"));
        if (!index || result_get_unsigned(rows, row_index, result_find_column(rows, "Seq_in_index")) == 1) {
            index = arena_alloc(arena, Index, 1);
            *index = (Index){
                .quoted_name = sql_quote_identifier(arena, name),
                .primary = g_str_equal(name, "PRIMARY"),
                .unique = !result_get_unsigned(rows, row_index, result_find_column(rows, "Non_unique")),
                .seekable =
                    result_cell_equals(rows, row_index, result_find_column(rows, "Index_type"), "BTREE") &&
                    !result_cell_equals(rows, row_index, result_find_column(rows, "Visible"), "NO") &&
                    !result_cell_equals(rows, row_index, result_find_column(rows, "Ignored"), "YES"),
                .columns = arena_new_array(arena),
            };
            g_ptr_array_add(table->indexes, index);
        }
        const char *column_name = result_get_string(rows, row_index, result_find_column(rows, "Column_name"));
        const Column *column = column_name ? table_find_column(table, column_name, nullptr) : nullptr;
        index->partial |= result_get_unsigned(rows, row_index, result_find_column(rows, "Sub_part")) > 0;
        if (result_cell_equals(rows, row_index, result_find_column(rows, "Collation"), "D"))
            index->descending_mask |= UINT64_C(1) << index->columns->len;
        if (column)
            g_ptr_array_add(index->columns, (void *)column);
        else /* an expression, or a hidden column */
            index->unique = index->seekable = false;
    }
    for (guint i = 0; i < table->indexes->len; i++) {
        index = table->indexes->pdata[i];
        if (index->unique && !has_nullable_column(index) && (index->primary || !table->identity))
            table->identity = index;
    }
    return true;
}

static void set_missing_table_error(Connection *connection, const Table *table, const char *database,
                                    GError **error) {
    /* Without a privilege on the table, the server does not reveal whether it exists. */
    g_autofree char *probe_sql = g_strconcat("SELECT 1 FROM ", table->quoted_name, " LIMIT 0", nullptr);
    g_autoptr(GError) probe_error = nullptr;
    bool is_denied =
        !connection_execute(connection, probe_sql, &probe_error) && error_has_code(probe_error, ERROR_DENIED);
    g_autofree char *grant =
        is_denied ? grants_format_statement(connection, "SELECT", table->quoted_name) : nullptr;
    g_autofree char *sql = g_strconcat(
        "SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = ", database, nullptr);
    g_autoptr(Result) rows = result_query(connection, sql, error);
    if (!rows)
        return;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (size_t row_index = 0; row_index < rows->row_count; row_index++)
        g_ptr_array_add(names, (void *)result_get_string(rows, row_index, 0));
    g_autofree char *suggestion = suggest_name(table->name, names);
    error_set(error, ERROR_USAGE, "there is no table `%s` in `%s` that this account may read%s%s",
              table->name, table->database,
              grant         ? "; if it exists: "
              : *suggestion ? suggestion
                            : "; check the database's name",
              grant ? grant : "");
}

const Table *schema_load_table_in_database(Arena *arena, Connection *connection, const char *database,
                                           const char *name, GError **error) {
    Table *table = arena_alloc(arena, Table, 1);
    *table = (Table){.database = arena_strdup(arena, database),
                     .name = arena_strdup(arena, name),
                     .quoted_name = arena_printf(arena, "%s.%s", sql_quote_identifier(arena, database),
                                                 sql_quote_identifier(arena, name)),
                     .columns = arena_new_array(arena),
                     .indexes = arena_new_array(arena)};
    const char *quoted_database = sql_quote_string(arena, database);
    const char *filter = arena_printf(arena, "TABLE_SCHEMA = %s AND TABLE_NAME = %s", quoted_database,
                                      sql_quote_string(arena, name));
    g_autofree char *sql = g_strconcat("SELECT TABLE_TYPE LIKE '%VIEW', TABLE_ROWS, TRANSACTIONS, "
                                       "@@lower_case_table_names FROM information_schema.TABLES "
                                       "LEFT JOIN information_schema.ENGINES USING (ENGINE) WHERE ",
                                       filter, nullptr);
    g_autoptr(Result) table_info = result_query(connection, sql, error);
    if (table_info && !table_info->row_count)
        set_missing_table_error(connection, table, quoted_database, error);
    if (!table_info || !table_info->row_count)
        return nullptr;
    table->is_view = result_get_unsigned(table_info, 0, 0);
    table->ignores_name_case = result_get_unsigned(table_info, 0, 3);
    table->estimated_row_count = result_get_unsigned(table_info, 0, 1);
    table->transactional = result_cell_equals(table_info, 0, 2, "YES");
    if (table->is_view) {
        /* Most accounts cannot list a view's base tables, so every table in its database is checked. */
        g_autofree char *engine_sql =
            g_strconcat("SELECT 1 FROM information_schema.TABLES JOIN information_schema.ENGINES "
                        "USING (ENGINE) WHERE TRANSACTIONS = 'NO' AND TABLE_SCHEMA = ",
                        quoted_database, nullptr);
        g_autoptr(Result) nontransactional_tables = result_query(connection, engine_sql, error);
        if (!nontransactional_tables)
            return nullptr;
        table->transactional = !nontransactional_tables->row_count;
    }
    if (!load_columns(arena, connection, table, filter, error))
        return nullptr;
    if (!table->is_view && !load_indexes(arena, connection, table, error))
        return nullptr;
    return table;
}

const Table *schema_load_table(Arena *arena, Connection *connection, const char *name,
                               const char *default_database, GError **error) {
    const char *dot = strchr(name, '.');
    g_autofree char *database = dot ? g_strndup(name, (size_t)(dot - name)) : g_strdup(default_database);
    if (database)
        return schema_load_table_in_database(arena, connection, database, dot ? dot + 1 : name, error);
    error_set(error, ERROR_USAGE, "table `%s` has no database; set source.database, or write DATABASE.%s",
              name, name);
    return nullptr;
}

bool schema_recover_labels(Arena *arena, Connection *connection, const Table *table, const Column *column,
                           GError **error) {
    GPtrArray *labels = column->labels;
    bool has_lossy_label = false;
    for (guint i = 0; labels && i < labels->len; i++)
        if (strchr(labels->pdata[i], '?')) {
            labels->pdata[i] = (void *)UNKNOWN_LABEL;
            has_lossy_label = true;
        }
    if (!has_lossy_label)
        return true;

    g_autofree char *sql = g_strdup_printf("SELECT DISTINCT CAST(%s AS UNSIGNED), %s FROM %s",
                                           column->quoted_name, column->quoted_name, table->quoted_name);
    g_autoptr(Result) rows = result_query(connection, sql, error);
    for (size_t row_index = 0; rows && row_index < rows->row_count; row_index++) {
        uint64_t numeric_value = result_get_unsigned(rows, row_index, 0);
        if (!numeric_value)
            continue;
        if (column_is_enum(column)) {
            if (numeric_value <= labels->len)
                labels->pdata[numeric_value - 1] =
                    (void *)arena_strdup(arena, result_get_string(rows, row_index, 1));
            continue;
        }
        g_auto(GStrv) members = g_strsplit(result_get_string(rows, row_index, 1), ",", -1);
        char **member = members;
        for (guint bit = 0; bit < labels->len && *member; bit++)
            if (numeric_value >> bit & 1)
                labels->pdata[bit] = (void *)arena_strdup(arena, *member++);
    }
    return rows != nullptr;
}

void schema_refine_row_estimate(const Table *table, Connection *connection) {
    constexpr int MAX_COUNTED_ROWS = 200'000;
    if (table->is_view || table->estimated_row_count >= MAX_COUNTED_ROWS)
        return;
    g_autofree char *sql = g_strdup_printf("SELECT COUNT(*) FROM (SELECT 1 FROM %s LIMIT %d) counted",
                                           table->quoted_name, MAX_COUNTED_ROWS);
    g_autoptr(Result) count_result = result_query(connection, sql, nullptr);
    if (count_result)
        ((Table *)table)->estimated_row_count = result_get_unsigned(count_result, 0, 0);
}

bool table_has_name(const Table *table, const char *database, const char *name) {
    if (!table->ignores_name_case)
        return g_str_equal(table->name, name) && g_str_equal(table->database, database);
    return identifier_equals_ignoring_case(table->name, name) &&
           identifier_equals_ignoring_case(table->database, database);
}

const Column *table_find_column(const Table *table, const char *name, GError **error) {
    g_autofree char *folded_name = g_utf8_casefold(name, -1);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint i = 0; i < table->columns->len; i++)
        if (g_str_equal(columns_get(table->columns, i)->name, name))
            return columns_get(table->columns, i);
    /* Precedes full case folding, which equates columns that the server distinguishes, such as ß and ss. */
    for (guint i = 0; i < table->columns->len; i++)
        if (identifier_equals_ignoring_case(columns_get(table->columns, i)->name, name))
            return columns_get(table->columns, i);
    for (guint i = 0; i < table->columns->len; i++) {
        const Column *column = columns_get(table->columns, i);
        g_autofree char *folded_column_name = g_utf8_casefold(column->name, -1);
        if (g_str_equal(folded_column_name, folded_name))
            return column;
        g_ptr_array_add(names, (void *)column->name);
    }
    g_autofree char *suggestion = suggest_name(name, names);
    error_set(error, ERROR_USAGE, "table `%s` has no column `%s`%s", table->name, name, suggestion);
    return nullptr;
}

guint index_count_leading_columns(const Index *index, const GPtrArray *columns) {
    guint count = 0;
    while (count < index->columns->len && columns_contain(columns, columns_get(index->columns, count)))
        count++;
    return count;
}

bool table_is_unique_on(const Table *table, const GPtrArray *columns) {
    for (guint i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        if (index->unique && index_count_leading_columns(index, columns) == index->columns->len)
            return true;
    }
    return false;
}

const Index *table_find_index(const Table *table, const GPtrArray *columns) {
    const Index *best_index = nullptr;
    for (guint i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        if (index->seekable && index_count_leading_columns(index, columns) >
                                   (best_index ? index_count_leading_columns(best_index, columns) : 0))
            best_index = index;
    }
    return best_index;
}

const Index *table_find_ordered_index(const Table *table, const GPtrArray *columns) {
    for (guint i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        if (index->seekable && !index->partial && index->columns->len >= columns->len &&
            memcmp(index->columns->pdata, columns->pdata, columns->len * sizeof(void *)) == 0)
            return index;
    }
    return nullptr;
}

bool column_has_exact_label(const Column *column, size_t index) {
    if (!column->labels || index >= column->labels->len || column->labels->pdata[index] == UNKNOWN_LABEL)
        return false;
    return !strchr(column->labels->pdata[index], '?') || g_strcmp0(column->charset, "latin1") == 0 ||
           g_strcmp0(column->charset, "utf8mb3") == 0;
}

bool column_round_trips_unicode(const Column *column) {
    static const char *const lossless_charsets[] = {"ascii", "binary", "latin1", "ucs2", nullptr};
    return !column->charset || g_str_has_prefix(column->charset, "utf") ||
           g_strv_contains(lossless_charsets, column->charset);
}
