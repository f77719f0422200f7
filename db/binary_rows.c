#include "db/binary_rows.h"

#include <math.h>

#include "base/number_text.h"
#include "db/raw_float.h"

constexpr int MAX_FRACTION_DIGITS = 6;
constexpr int DATE_SIZE = 4;
constexpr int TIME_OF_DAY_SIZE = 3;

typedef enum {
    WIRE_TEXT,
    WIRE_SIGNED,
    WIRE_UNSIGNED,
    WIRE_DOUBLE,
    WIRE_RAW_FLOAT,
    WIRE_DATE,
    WIRE_DATETIME,
    WIRE_TIME
} WireType;

struct BinaryColumn {
    WireType wire_type;
    unsigned width; /* a number's size in bytes, or a time's fraction digit count */
    char text[NUMBER_BUFFER_SIZE];
};

static BinaryColumn describe_column(const MYSQL_FIELD *field, bool is_raw_float) {
    WireType integer_type = field->flags & UNSIGNED_FLAG ? WIRE_UNSIGNED : WIRE_SIGNED;
    unsigned fraction_digit_count = MIN(field->decimals, MAX_FRACTION_DIGITS);
    switch (field->type) {
    case MYSQL_TYPE_TINY:
        return (BinaryColumn){integer_type, .width = 1};
    case MYSQL_TYPE_SHORT:
    case MYSQL_TYPE_YEAR:
        return (BinaryColumn){integer_type, .width = 2};
    case MYSQL_TYPE_INT24:
    case MYSQL_TYPE_LONG:
        return (BinaryColumn){integer_type, .width = 4};
    case MYSQL_TYPE_LONGLONG:
        return (BinaryColumn){integer_type, .width = 8};
    case MYSQL_TYPE_FLOAT:
        return (BinaryColumn){is_raw_float ? WIRE_RAW_FLOAT : WIRE_DOUBLE, .width = sizeof(float)};
    case MYSQL_TYPE_DOUBLE:
        return (BinaryColumn){is_raw_float ? WIRE_RAW_FLOAT : WIRE_DOUBLE, .width = sizeof(double)};
    case MYSQL_TYPE_DATE:
        return (BinaryColumn){.wire_type = WIRE_DATE};
    case MYSQL_TYPE_DATETIME:
    case MYSQL_TYPE_TIMESTAMP:
        return (BinaryColumn){WIRE_DATETIME, .width = fraction_digit_count};
    case MYSQL_TYPE_TIME:
        return (BinaryColumn){WIRE_TIME, .width = fraction_digit_count};
    default:
        return (BinaryColumn){.wire_type = WIRE_TEXT};
    }
}

static inline uint64_t read_unsigned(uint8_t **cursor, unsigned width) {
    const uint8_t *input = *cursor;
    uint64_t value = 0;
    *cursor += width;
    /* Constant sizes, so that each memcpy compiles to one load. */
    if (width == 8)
        memcpy(&value, input, 8);
    else if (width == 4)
        memcpy(&value, input, 4);
    else
        for (unsigned i = 0; i < width; i++)
            ((uint8_t *)&value)[i] = input[i];
    return GUINT64_FROM_LE(value);
}

static inline int64_t read_signed(uint8_t **cursor, unsigned width) {
    unsigned unused_bit_count = (64 - 8 * width) % 64;
    return (int64_t)(read_unsigned(cursor, width) << unused_bit_count) >> unused_bit_count;
}

static inline double read_floating_point(uint8_t **cursor, unsigned width) {
    union {
        uint64_t bits;
        double value;
    } as_double = {read_unsigned(cursor, width)};
    union {
        uint32_t bits;
        float value;
    } as_float = {(uint32_t)as_double.bits};
    double value = width == sizeof(float) ? as_float.value : as_double.value;
    return isfinite(value) ? value : 0; /* the server also prints NaN and infinity as 0 */
}

static inline size_t read_length(uint8_t **cursor) {
    constexpr int TWO_BYTE_PREFIX = 252;
    constexpr int THREE_BYTE_PREFIX = 253;
    uint8_t prefix = *(*cursor)++;
    return prefix < TWO_BYTE_PREFIX ? prefix
                                    : read_unsigned(cursor, prefix == TWO_BYTE_PREFIX     ? 2
                                                            : prefix == THREE_BYTE_PREFIX ? 3
                                                                                          : 8);
}

static inline char *write_two_digits(char *output, char separator, uint8_t number) {
    output[0] = separator;
    output[1] = (char)('0' + number / 10);
    output[2] = (char)('0' + number % 10);
    return output + 3;
}

/* The server omits trailing fields that are zero. */
static inline char *write_minutes_and_seconds(char *output, uint8_t *time_of_day, const uint8_t *end,
                                              unsigned fraction_digit_count) {
    output = write_two_digits(write_two_digits(output, ':', time_of_day < end ? time_of_day[1] : 0), ':',
                              time_of_day < end ? time_of_day[2] : 0);
    if (!fraction_digit_count)
        return output;
    *output++ = '.';
    bool has_fraction = end - time_of_day > TIME_OF_DAY_SIZE;
    number_write_padded(
        output, has_fraction ? (uint32_t)read_unsigned(&(uint8_t *){time_of_day + TIME_OF_DAY_SIZE}, 4) : 0,
        MAX_FRACTION_DIGITS);
    return output + fraction_digit_count;
}

static inline char *write_datetime(BinaryColumn *column, uint8_t **cursor) {
    size_t size = read_length(cursor);
    uint8_t *date = *cursor, *time_of_day = date + MIN(size, DATE_SIZE), *end = date + size;
    *cursor = end;
    char *output = number_write_padded(column->text, size ? date[0] | (uint32_t)date[1] << 8 : 0, 4);
    output = write_two_digits(write_two_digits(output, '-', size ? date[2] : 0), '-', size ? date[3] : 0);
    if (column->wire_type == WIRE_DATE)
        return output;
    return write_minutes_and_seconds(write_two_digits(output, ' ', time_of_day < end ? time_of_day[0] : 0),
                                     time_of_day, end, column->width);
}

static char *write_time(BinaryColumn *column, uint8_t **cursor) {
    size_t size = read_length(cursor);
    uint8_t *field = *cursor, *end = field + size;
    *cursor = end;
    char *output = column->text;
    if (size && *field++)
        *output++ = '-';
    uint64_t hours = size ? 24 * read_unsigned(&field, 4) : 0;
    hours += size ? field[0] : 0;
    if (hours < 10)
        *output++ = '0';
    return write_minutes_and_seconds(number_write_unsigned(output, hours), field, end, column->width);
}

static inline char *write_value(BinaryColumn *column, uint8_t **cursor) {
    switch (column->wire_type) {
    case WIRE_SIGNED:
        return number_write_signed(column->text, read_signed(cursor, column->width));
    case WIRE_UNSIGNED:
        return number_write_unsigned(column->text, read_unsigned(cursor, column->width));
    case WIRE_DOUBLE:
        return number_write_double(column->text, read_floating_point(cursor, column->width));
    case WIRE_RAW_FLOAT:
        return raw_float_write(column->text, (float)read_floating_point(cursor, column->width));
    case WIRE_TIME:
        return write_time(column, cursor);
    default:
        return write_datetime(column, cursor);
    }
}

/* The client library calls this for each value, with null for NULL. */
static void store_column_value(void *context, unsigned column_index, uint8_t **cursor) {
    BinaryRows *rows = context;
    BinaryColumn *column = &rows->columns[column_index];
    if (!cursor) {
        rows->row.values[column_index] = nullptr;
        rows->row.sizes[column_index] = 0;
    } else if (column->wire_type == WIRE_TEXT) {
        size_t size = rows->row.sizes[column_index] = read_length(cursor);
        rows->row.values[column_index] = (char *)*cursor;
        *cursor += size;
    } else {
        rows->row.values[column_index] = column->text;
        rows->row.sizes[column_index] = (size_t)(write_value(column, cursor) - column->text);
    }
}

/* The client library fails to fetch an unrecognized type, such as MySQL's VECTOR, with the error of a
 * corrupt packet. The server sends every such type as a length-encoded string, as it does a BLOB. */
static void retype_unknown_fields(MYSQL_FIELD *fields, size_t field_count) {
    for (size_t i = 0; i < field_count; i++)
        if (fields[i].type > MYSQL_TYPE_BIT && fields[i].type < MYSQL_TYPE_JSON)
            fields[i].type = MYSQL_TYPE_BLOB;
}

bool binary_rows_open(BinaryRows *rows, MYSQL *handle, Bytes sql, const bool *raw_float_flags,
                      size_t flag_count) {
    /* A reused statement handle closes its previous statement in the packet that sends `sql`. */
    MYSQL_STMT *statement =
        rows->fetch_status == MYSQL_NO_DATA ? g_steal_pointer(&rows->statement) : mysql_stmt_init(handle);
    binary_rows_clear(rows);
    rows->statement = statement;
    if (!statement)
        g_error("cannot allocate a prepared statement: out of memory");
    if (mariadb_stmt_execute_direct(statement, sql.data, sql.size) != 0)
        return false;
    mysql_stmt_attr_set(statement, STMT_ATTR_CB_USER_DATA, rows);
    mysql_stmt_attr_set(statement, STMT_ATTR_CB_RESULT, (void *)store_column_value);
    rows->fields = mariadb_stmt_fetch_fields(statement);
    rows->column_count = mysql_stmt_field_count(statement);
    retype_unknown_fields(mariadb_stmt_fetch_fields(statement), rows->column_count);
    rows->columns = g_new(BinaryColumn, rows->column_count);
    rows->row = (Row){g_new(char *, rows->column_count), g_new(unsigned long, rows->column_count)};
    for (size_t i = 0; i < rows->column_count; i++)
        rows->columns[i] = describe_column(&rows->fields[i], i < flag_count && raw_float_flags[i]);
    return true;
}

bool binary_rows_next(BinaryRows *rows, Row *row) {
    *row = rows->row;
    if (rows->fetch_status == 0)
        rows->fetch_status = mysql_stmt_fetch(rows->statement);
    return rows->fetch_status == 0;
}

bool binary_rows_finish(BinaryRows *rows, unsigned *warning_count) {
    for (Row row; binary_rows_next(rows, &row);) {
    }
    rows->column_count = 0;
    if (rows->fetch_status != MYSQL_NO_DATA)
        return false;
    /* The client library does not parse the warning count in the EOF packet. */
    *warning_count = (unsigned)read_unsigned(&(uint8_t *){rows->statement->mysql->net.read_pos + 1}, 2);
    return true;
}

void binary_rows_clear(BinaryRows *rows) {
    if (rows->statement)
        mysql_stmt_close(rows->statement);
    g_free(rows->columns);
    g_free(rows->row.values);
    g_free(rows->row.sizes);
    *rows = (BinaryRows){};
}
