#include "export/document/value/key_list_table.h"

#include "export/document/value/key_list_text.h"
#include "export/document/value/raw_json.h"

constexpr size_t MAX_HEADING_SIZE = 64 * KIB;
constexpr size_t NO_COLUMN = SIZE_MAX;

/* The cell that contains one field of the key, or an entire composite key. */
typedef struct {
    size_t column_index;
    Buffer heading, text;
    bool is_quoted;
} KeyCell;

typedef struct {
    KeyListParser *parser;
    const char *delimiters; /* null for a boxed table, which has no quoting */
    size_t column_count;
    VECTOR(KeyCell) key_cells;
    Buffer cell, composite_key;
} KeyTable;

static void key_table_clear(KeyTable *table) {
    for (size_t i = 0; i < table->key_cells.count; i++) {
        buffer_clear(&table->key_cells.items[i].heading);
        buffer_clear(&table->key_cells.items[i].text);
    }
    vector_clear(&table->key_cells);
    buffer_clear(&table->cell);
    buffer_clear(&table->composite_key);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(KeyTable, key_table_clear)

/* Reads the next cell into `table->cell`. Returns whether another cell follows in the same row. */
static bool read_cell(KeyTable *table, Bytes *remaining, bool *is_quoted) {
    if (table->delimiters) {
        *is_quoted = text_read_cell(remaining, table->delimiters, &table->cell);
    } else {
        /* Only the first space is padding in a left-aligned cell. */
        Bytes padded = text_get_prefix_until(*remaining, "|"), trimmed = bytes_trim(padded);
        const char *start = padded.data + text_has_prefix(padded, " ");
        table->cell.size = 0;
        if (trimmed.size)
            buffer_append(&table->cell, (Bytes){start, (size_t)(trimmed.data + trimmed.size - start)});
        *remaining = bytes_skip(*remaining, padded.size);
        *is_quoted = false;
    }
    if (!remaining->size || text_starts_with_any(*remaining, LINE_ENDS))
        return false;
    *remaining = bytes_skip(*remaining, 1);
    return true;
}

/* Returns the number of columns of `heading` that match `name`, and stores the last in `key_cell`. Sets
 * `table->column_count`. */
static size_t find_columns(KeyTable *table, Bytes heading, const char *name, KeyCell *key_cell) {
    size_t match_count = 0;
    table->column_count = 0;
    for (bool has_next = true, is_quoted; has_next; table->column_count++) {
        has_next = read_cell(table, &heading, &is_quoted);
        Bytes text = text_trim_invisible(buffer_get_bytes(&table->cell));
        if (!key_list_matches_name(text, name))
            continue;
        match_count++;
        key_cell->column_index = table->column_count;
        key_cell->heading.size = 0;
        buffer_append(&key_cell->heading, text);
    }
    return match_count;
}

/* Adds the cell of the key's field `field_index`, whose heading is the name of the field or else of its
 * database column. Returns the number of columns with that heading. */
static size_t add_key_cell(KeyTable *table, const Key *key, size_t field_index, Bytes heading) {
    vector_append(&table->key_cells, (KeyCell){.column_index = NO_COLUMN});
    KeyCell *key_cell = &table->key_cells.items[table->key_cells.count - 1];
    size_t match_count = find_columns(table, heading, key->field_names[field_index], key_cell);
    if (match_count)
        return match_count;
    return find_columns(table, heading, columns_get(key->columns, field_index)->name, key_cell);
}

/* Whether `line` has a letter and no digit, and cannot be a key. */
static bool is_label(const Key *key, Bytes line) {
    bool has_letter = false;
    for (const char *cursor = line.data; cursor < line.data + line.size; cursor = g_utf8_next_char(cursor))
        has_letter |= g_unichar_isalpha(g_utf8_get_char(cursor));
    g_auto(Buffer) tuple = {};
    return has_letter && !text_contains_any(line, G_CSET_DIGITS "[{") &&
           !key_parse(key, line, &tuple, nullptr);
}

const char *key_list_detect_heading(const Key *key, Bytes text) {
    static const char *const candidates[] = {"\t" LINE_ENDS, "," LINE_ENDS, ";" LINE_ENDS, "|" LINE_ENDS};
    Bytes line = text_get_prefix_until(text, LINE_ENDS);
    if (line.size > MAX_HEADING_SIZE || text_starts_with_any(line, "[{"))
        return nullptr;
    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++) {
        g_auto(KeyTable) table = {.delimiters = candidates[i]};
        for (size_t field_index = 0; field_index < key->columns->len; field_index++)
            if (add_key_cell(&table, key, field_index, line))
                return table.column_count > 1 ? candidates[i] : ",;\t" LINE_ENDS;
    }
    if (!bytes_trim(bytes_skip(text, line.size)).size || !is_label(key, line))
        return nullptr;
    /* Each line below a single heading is then one composite key, with its commas. */
    return key->columns->len > 1 && !text_contains_any(line, ",;\t") ? LINE_ENDS : ",;\t" LINE_ENDS;
}

/* Finds the key's columns. Sets `*is_valid` to false, and records an error, if `heading` does not identify
 * them. */
static bool read_heading(KeyTable *table, Bytes heading, bool *is_valid, GError **error) {
    KeyListParser *parser = table->parser;
    const Key *key = parser->key;
    *is_valid = false;
    for (size_t i = 0; i < key->columns->len; i++) {
        size_t match_count = add_key_cell(table, key, i, heading);
        if (!match_count && table->column_count == 1 && is_label(key, heading)) {
            table->key_cells.items[0].column_index = 0;
            break;
        }
        if (match_count != 1) {
            g_autofree char *reason =
                g_strdup_printf("is a heading with %zu columns named `%s`, but 1 is required", match_count,
                                key->field_names[i]);
            return key_list_reject_item(parser, bytes_trim(heading), reason, error);
        }
    }
    *is_valid = true;
    heading = bytes_trim(heading);
    if (!parser->list->skipped_heading)
        parser->list->skipped_heading = g_strndup(heading.data, heading.size);
    return true;
}

/* `mysql --batch` escapes these characters with a backslash, and spreadsheets do not. */
static bool has_batch_escape(Bytes text) {
    for (size_t i = 0; i + 1 < text.size; i++)
        if (text_has_prefix(bytes_skip(text, i), "\\") &&
            text_starts_with_any(bytes_skip(text, i + 1), "\\tn0"))
            return true;
    return false;
}

static const char *find_cell_ambiguity(const KeyTable *table, size_t field_index) {
    const Key *key = table->parser->key;
    const KeyCell *key_cell = &table->key_cells.items[field_index];
    Bytes text = buffer_get_bytes(&key_cell->text);
    if (table->key_cells.count != key->columns->len ||
        type_is_number(columns_get(key->columns, field_index)->format.type))
        return nullptr;
    if (text.size && bytes_equal(text, buffer_get_bytes(&key_cell->heading)))
        return "may be a repeated heading";
    if (key_cell->is_quoted)
        return nullptr;
    if (table->delimiters && strchr(table->delimiters, '\t') && has_batch_escape(text))
        return "may have backslash escapes";
    return key_list_find_ambiguity(text);
}

static bool add_row_key(KeyTable *table, Bytes row, GError **error) {
    KeyListParser *parser = table->parser;
    Buffer *composite_key = &table->composite_key;
    composite_key->size = 0;
    for (size_t i = 0; i < table->key_cells.count; i++) {
        const KeyCell *key_cell = &table->key_cells.items[i];
        Bytes text = buffer_get_bytes(&key_cell->text);
        if (!text.size)
            return key_list_reject_item(parser, row, "has an empty key column", error);
        const char *ambiguity = find_cell_ambiguity(table, i);
        if (ambiguity)
            return key_list_reject_ambiguous_item(parser, text, ambiguity, error);
        if (table->key_cells.count == 1)
            return key_list_add_item(parser, text, error);
        buffer_append_char(composite_key, i ? ',' : '[');
        raw_json_append_string(composite_key, text);
    }
    buffer_append_char(composite_key, ']');
    return key_list_add_item(parser, buffer_get_bytes(composite_key), error);
}

/* Moves `*remaining` to the end of the row. */
static bool parse_row(KeyTable *table, Bytes *remaining, GError **error) {
    const char *start = remaining->data;
    size_t cell_count = 0;
    size_t used_cell_count = 0; /* without trailing empty cells */
    for (bool has_next = true, is_quoted; has_next; cell_count++) {
        has_next = read_cell(table, remaining, &is_quoted);
        if (table->cell.size)
            used_cell_count = cell_count + 1;
        for (size_t i = 0; i < table->key_cells.count; i++) {
            KeyCell *key_cell = &table->key_cells.items[i];
            if (key_cell->column_index != cell_count)
                continue;
            key_cell->is_quoted = is_quoted;
            key_cell->text.size = 0;
            buffer_append(&key_cell->text, buffer_get_bytes(&table->cell));
        }
    }
    if (!used_cell_count)
        return true;
    Bytes row = bytes_trim((Bytes){start, MIN((size_t)(remaining->data - start), MAX_LISTED_KEY_SIZE)});
    /* Among several columns, an extra delimiter may have shifted the key column. */
    if ((table->column_count == 1 ? used_cell_count : cell_count) == table->column_count)
        return add_row_key(table, row, error);
    g_autofree char *reason = g_strdup_printf("has %zu column%s, but the table has %zu", cell_count,
                                              cell_count == 1 ? "" : "s", table->column_count);
    return key_list_reject_item(table->parser, row, reason, error);
}

bool key_list_parse_delimited_table(KeyListParser *parser, Bytes text, const char *delimiters,
                                    GError **error) {
    g_auto(KeyTable) table = {.parser = parser, .delimiters = delimiters};
    Bytes heading = text_get_prefix_until(text, LINE_ENDS), remaining = bytes_skip(text, heading.size);
    parser->position = text.data;
    if (!bytes_trim(remaining).size)
        return key_list_reject_ambiguous_item(parser, heading, "may be a heading, but no line follows it",
                                              error);
    bool is_valid;
    if (!read_heading(&table, heading, &is_valid, error))
        return false;
    while (is_valid && remaining.size) {
        remaining = text_skip_any(remaining, LINE_ENDS);
        parser->position = remaining.data;
        if (!parse_row(&table, &remaining, error))
            return false;
    }
    return true;
}

static bool is_border(Bytes line) {
    return text_has_prefix(line, "+-") && line.data[line.size - 1] == '+' && !text_skip_any(line, "+-").size;
}

static bool is_boxed_row(Bytes line) {
    return line.size > 1 && line.data[0] == '|' && line.data[line.size - 1] == '|';
}

/* Whether `line` is empty, a prompt with its statement, or the row count that follows a result. */
static bool is_client_message(Bytes line) {
    Bytes after_count = text_skip_any(line, G_CSET_DIGITS);
    return !line.size || text_has_prefix(line, "mysql>") || text_has_prefix(line, "MariaDB [") ||
           text_has_prefix(line, "MySQL [") || text_has_prefix(line, "->") ||
           text_has_prefix(after_count, " row in set") || text_has_prefix(after_count, " rows in set");
}

bool key_list_is_boxed_table(Bytes text) {
    while (text.size)
        if (is_border(text_read_line(&text)))
            return true;
    return false;
}

/* Whether a border and another row follow, as they do after a heading. */
static bool is_table_body(Bytes remaining) {
    if (!is_border(text_read_line(&remaining)))
        return false;
    return text_has_prefix(text_read_line(&remaining), "|");
}

bool key_list_parse_boxed_table(KeyListParser *parser, Bytes text, GError **error) {
    g_auto(KeyTable) table = {.parser = parser};
    bool is_valid = true;
    while (is_valid && text.size) {
        parser->position = text.data;
        Bytes line = text_read_line(&text);
        if (is_border(line) || is_client_message(line))
            continue;
        if (!is_boxed_row(line)) {
            if (!key_list_reject_item(parser, line, "is not a row of the table", error))
                return false;
            continue;
        }
        Bytes cells = {line.data + 1, line.size - 2};
        if (is_table_body(text)) {
            key_table_clear(&table);
            if (!read_heading(&table, cells, &is_valid, error))
                return false;
            continue;
        }
        if (!table.key_cells.count) { /* a table without a heading must have one column */
            vector_append(&table.key_cells, (KeyCell){});
            table.column_count = 1;
        }
        if (!parse_row(&table, &cells, error))
            return false;
    }
    return true;
}
