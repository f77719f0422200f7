/* Table metadata, loaded from the server. */
#pragma once

#include "db/connection.h"

typedef struct {
    const char *name;
    const char *quoted_name;
    unsigned position; /* in a logged row, which also has the columns that are hidden from the account */
    ValueFormat format;
    const char *expression;          /* of a generated column */
    const char *data_type;           /* such as "varchar" */
    const char *charset, *collation; /* text only */
    uint64_t length;                 /* the maximum, in characters, bytes or digits */
    bool nullable;
    bool auto_updates;       /* ON UPDATE CURRENT_TIMESTAMP */
    bool is_virtual;         /* computed when read */
    bool is_two_digit_year;  /* YEAR(2), whose text is ambiguous */
    bool is_bmp_only;        /* utf8mb3 or ucs2: a character above U+FFFF is stored as a surrogate pair */
    bool rejects_surrogates; /* text on MySQL, where no query can match a stored surrogate */
    GPtrArray *labels;       /* ENUM and SET, in order */
} Column;

typedef struct {
    const char *quoted_name;
    bool primary, unique;
    bool seekable; /* a visible B-tree */
    bool partial;  /* indexes only a prefix of some column */
    GPtrArray *columns;
    uint64_t descending_mask; /* bit i is set if column i is stored in descending order */
} Index;

typedef struct {
    const char *database, *name;
    const char *quoted_name; /* with the database */
    bool is_view;
    bool ignores_name_case; /* lower_case_table_names is not 0 */
    bool transactional;     /* for a view: every table that it may read */
    uint64_t estimated_row_count;
    GPtrArray *columns;
    GPtrArray *indexes;
    const Index *identity; /* the primary key, else a unique index without nulls, else null */
} Table;

/* `name` is `table` or `database.table`. Fails with ERROR_USAGE if the table is missing or inaccessible. */
const Table *schema_load_table(Arena *arena, Connection *connection, const char *name,
                               const char *default_database, GError **error);

/* Like schema_load_table, with separate `database` and `name`. */
const Table *schema_load_table_in_database(Arena *arena, Connection *connection, const char *database,
                                           const char *name, GError **error);

/* information_schema reports a character beyond U+FFFF in an ENUM or SET label as `?`. If `column` has such
 * a label, reads the labels in use from the table's rows. */
[[nodiscard]] bool schema_recover_labels(Arena *arena, Connection *connection, const Table *table,
                                         const Column *column, GError **error);

/* Replaces a small `estimated_row_count` with a bounded COUNT(*), since statistics can be stale after a
 * bulk load. */
void schema_refine_row_estimate(const Table *table, Connection *connection);

/* Compares `database` and `name` according to lower_case_table_names. */
bool table_has_name(const Table *table, const char *database, const char *name);

/* Ignores case, as the server does. Fails with ERROR_USAGE and the most similar name. */
const Column *table_find_column(const Table *table, const char *name, GError **error);

/* The length of the longest prefix of `index` that is made of `columns`, in any order. */
guint index_count_leading_columns(const Index *index, const GPtrArray *columns);

/* Whether values for `columns` identify at most one row. */
bool table_is_unique_on(const Table *table, const GPtrArray *columns);

/* The index with the longest prefix made of `columns`, in any order, or null if there is none. */
const Index *table_find_index(const Table *table, const GPtrArray *columns);

/* An index that returns rows ordered by `columns`, or null. */
const Index *table_find_ordered_index(const Table *table, const GPtrArray *columns);

static inline const Column *columns_get(const GPtrArray *columns, size_t index) {
    return columns->pdata[index];
}

/* The number of columns up to the last one in `table->columns`, including those that are hidden. */
static inline size_t table_count_positions(const Table *table) {
    return table->columns->len ? columns_get(table->columns, table->columns->len - 1)->position + 1 : 0;
}

static inline bool columns_contain(const GPtrArray *columns, const Column *column) {
    return g_ptr_array_find((GPtrArray *)columns, column, nullptr);
}

static inline bool column_is_enum(const Column *column) {
    return column->labels && column->format.type != TYPE_SET;
}

/* Whether the label at `index` of an ENUM or SET is known exactly; see schema_recover_labels. */
bool column_has_exact_label(const Column *column, size_t index);

/* False for character sets such as cp932 and gbk, in which a code may have no Unicode character, or share
 * one. */
bool column_round_trips_unicode(const Column *column);
