#include <math.h>

#include "db/binlog/digits.h"
#include "db/binlog/inflate.h"
#include "db/result.h"
#include "db/sql.h"

static bool fail_unreadable(const Column *column, GError **error) {
    return fail_with_code(error, ERROR_UNSUPPORTED, "a logged value of the %s column `%s` cannot be read",
                          column->data_type, column->name);
}

static bool append_query_result(Buffer *text, const Column *column, Buffer *sql, Connection *connection,
                                GError **error) {
    g_autoptr(GError) query_error = nullptr;
    g_autoptr(Result) result = result_query(connection, buffer_get_string(sql), &query_error);
    if (!result && !error_has_code(query_error, ERROR_QUERY))
        return fail_with_cause(error, &query_error);
    if (!result || !result->row_count || !result_get_string(result, 0, 0))
        return fail_unreadable(column, error);
    buffer_append(text, result_get_bytes(result, 0, 0));
    return true;
}

/* The server formats the value, because its choice of exponent notation depends on both digits and
 * magnitude. */
static bool append_floating_point(Buffer *text, const Column *column, Bytes raw, Connection *connection,
                                  GError **error) {
    union {
        uint64_t bits;
        double value;
    } as_double = {decode_little_endian(raw)};
    union {
        uint32_t bits;
        float value;
    } as_float = {(uint32_t)as_double.bits};
    double value = raw.size == sizeof(float) ? as_float.value : as_double.value;
    if (!isfinite(value))
        return fail_unreadable(column, error);
    char literal[G_ASCII_DTOSTR_BUF_SIZE];
    g_auto(Buffer) sql = {};
    buffer_printf(&sql, "SELECT %s * 1e0", g_ascii_formatd(literal, sizeof literal, "%.16e", value));
    return append_query_result(text, column, &sql, connection, error);
}

static bool append_label(Buffer *text, const Column *column, size_t index) {
    if (!column_has_exact_label(column, index))
        return false;
    buffer_append(text, bytes_from_string(column->labels->pdata[index]));
    return true;
}

static bool append_set(Buffer *text, const Column *column, uint64_t members) {
    size_t start_offset = text->size;
    for (size_t i = 0; members; i++, members >>= 1) {
        if (!(members & 1))
            continue;
        if (text->size > start_offset)
            buffer_append_char(text, ',');
        if (!append_label(text, column, i))
            return false;
    }
    return true;
}

static bool needs_conversion(const char *charset, Bytes raw) {
    if (!charset || strncmp(charset, "utf8", 4) == 0 || g_str_equal(charset, "binary"))
        return false;
    /* In sjis, 0x5C does not round-trip: its character converts back to 0x815F. */
    if (raw.size && g_str_equal(charset, "sjis") && memchr(raw.data, 0x5C, raw.size))
        return true;
    /* Character sets in which a byte below 128 may not be the ASCII character. */
    static const char *const ascii_incompatible_charsets[] = {"ucs2",  "utf16", "utf16le",
                                                              "utf32", "swe7",  nullptr};
    return raw.size && (!bytes_are_ascii(raw) || g_strv_contains(ascii_incompatible_charsets, charset));
}

static bool append_string(Buffer *text, const Column *column, Bytes raw, Connection *connection,
                          GError **error) {
    if (!needs_conversion(column->charset, raw)) {
        buffer_append(text, raw);
        return true;
    }
    g_auto(Buffer) sql = {};
    g_auto(Buffer) hex = {};
    buffer_append_hex(&hex, raw);
    const char *digits = buffer_get_string(&hex), *charset = column->charset;
    buffer_printf(&sql, "SELECT _%s X'%s' AS text", charset, digits);
    /* A value that does not round-trip is unreadable, because its text would identify another row. */
    if (!column_round_trips_unicode(column))
        buffer_printf(
            &sql,
            " FROM DUAL WHERE CAST(CONVERT(CONVERT(_%s X'%s' USING utf8mb4) USING %s) AS BINARY) = X'%s'",
            charset, digits, charset, digits);
    return append_query_result(text, column, &sql, connection, error);
}

/* A first byte of 0 marks a value that is stored uncompressed. */
static bool append_compressed(Buffer *text, const Column *column, Bytes raw, Connection *connection,
                              GError **error) {
    if (!raw.size || !raw.data[0])
        return append_string(text, column, bytes_skip(raw, raw.size > 0), connection, error);
    g_auto(Buffer) decompressed = {};
    if (!inflate_append(&decompressed, raw))
        return fail_unreadable(column, error);
    return append_string(text, column, buffer_get_bytes(&decompressed), connection, error);
}

static void append_uuid(Buffer *text, Bytes bytes) {
    static const size_t group_sizes[] = {4, 2, 2, 2, 6};
    Cursor cursor = cursor_from_bytes(bytes);
    for (size_t i = 0; i < G_N_ELEMENTS(group_sizes); i++) {
        if (i)
            buffer_append_char(text, '-');
        buffer_append_hex(text, cursor_read_bytes(&cursor, group_sizes[i]));
    }
}

/* BINARY and MariaDB's types that are built on it, all logged without their trailing zeros. */
static bool append_padded(Buffer *text, const Column *column, size_t width, Bytes raw, Connection *connection,
                          GError **error) {
    char padded[UINT8_MAX];
    if (raw.size > width || width > sizeof padded)
        return fail_unreadable(column, error);
    memset(mempcpy(padded, raw.data, raw.size), 0, width - raw.size);
    Bytes bytes = {padded, width};
    if (g_str_equal(column->data_type, "binary")) {
        buffer_append(text, bytes);
    } else if (g_str_equal(column->data_type, "uuid")) {
        append_uuid(text, bytes);
    } else if (g_str_equal(column->data_type, "inet4")) {
        for (size_t i = 0; i < width; i++)
            buffer_printf(text, i ? ".%u" : "%u", (uint8_t)padded[i]);
    } else { /* MariaDB has nonstandard rules for abbreviating an IPv6 address */
        g_auto(Buffer) sql = {};
        sql_append(&sql, "SELECT CAST(");
        sql_append_binary(&sql, bytes);
        sql_append(&sql, " AS INET6)");
        return append_query_result(text, column, &sql, connection, error);
    }
    return true;
}

static bool append_value(Buffer *text, const Column *column, const LoggedColumn *logged, Bytes raw,
                         Connection *connection, GError **error) {
    switch (logged->type) {
    case LOGGED_TINY:
    case LOGGED_SHORT:
    case LOGGED_INT24:
    case LOGGED_LONG:
    case LOGGED_LONGLONG:
        digits_append_integer(text, raw, column->format.is_unsigned);
        return true;
    case LOGGED_BIT:
        digits_append(text, decode_big_endian(raw), 1);
        return true;
    case LOGGED_DECIMAL:
        return digits_append_decimal(text, logged, raw) || fail_unreadable(column, error);
    case LOGGED_FLOAT:
    case LOGGED_DOUBLE:
        return append_floating_point(text, column, raw, connection, error);
    case LOGGED_YEAR:
    case LOGGED_DATE:
    case LOGGED_TIME:
    case LOGGED_DATETIME:
    case LOGGED_TIMESTAMP:
    case LOGGED_OLD_TIME:
    case LOGGED_OLD_DATETIME:
    case LOGGED_OLD_TIMESTAMP:
        return digits_append_temporal(text, logged, raw) || fail_unreadable(column, error);
    case LOGGED_ENUM: /* 0 is the empty string, stored for an invalid value */
        if (decode_little_endian(raw) && !append_label(text, column, decode_little_endian(raw) - 1))
            return fail_unreadable(column, error);
        return true;
    case LOGGED_SET:
        return append_set(text, column, decode_little_endian(raw)) || fail_unreadable(column, error);
    case LOGGED_CHAR:
        return g_str_equal(column->data_type, "char")
                   ? append_string(text, column, raw, connection, error)
                   : append_padded(text, column, logged->width, raw, connection, error);
    case LOGGED_VARCHAR:
    case LOGGED_BLOB:
    case LOGGED_VECTOR:
        return append_string(text, column, raw, connection, error);
    case LOGGED_COMPRESSED_VARCHAR:
    case LOGGED_COMPRESSED_BLOB:
        return append_compressed(text, column, raw, connection, error);
    default:
        return fail_unreadable(column, error);
    }
}

bool cell_append_text(const TableMap *map, const Column *column, Cell cell, Connection *connection,
                      Buffer *text, GError **error) {
    if (cell.state != CELL_PRESENT || column->position >= map->column_count)
        return fail_unreadable(column, error);
    size_t start_offset = text->size;
    if (append_value(text, column, &layout_get_columns(map->layout)[column->position], cell.raw, connection,
                     error))
        return true;
    text->size = start_offset;
    return false;
}
