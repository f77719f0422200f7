/* Column metadata of the open result set. */
#include "db/client.h"

constexpr int BINARY_CHARSET = 63;
/* MySQL 9; the client library has no name for it. */
constexpr unsigned VECTOR_FIELD_TYPE = 242;

static const MYSQL_FIELD *get_field(const Connection *connection, size_t column_index) {
    return &(connection->result ? mysql_fetch_fields(connection->result)
                                : connection->binary.fields)[column_index];
}

size_t connection_get_column_count(const Connection *connection) {
    return connection->result ? mysql_num_fields(connection->result) : connection->binary.column_count;
}

const char *connection_get_column_name(const Connection *connection, size_t column_index) {
    return get_field(connection, column_index)->name;
}

static ValueType get_string_type(const MYSQL_FIELD *field) {
    MARIADB_CONST_STRING format;
    if (mariadb_field_attr(&format, field, MARIADB_FIELD_ATTR_FORMAT_NAME) == 0 && format.str &&
        bytes_equal((Bytes){format.str, format.length}, BYTES("json")))
        return TYPE_JSON;
    if (field->flags & SET_FLAG)
        return TYPE_SET;
    return field->charsetnr == BINARY_CHARSET && !(field->flags & ENUM_FLAG) ? TYPE_BINARY : TYPE_TEXT;
}

static ValueType get_value_type(const MYSQL_FIELD *field) {
    switch (field->type) {
    case MYSQL_TYPE_TINY:
    case MYSQL_TYPE_SHORT:
    case MYSQL_TYPE_INT24:
    case MYSQL_TYPE_LONG:
    case MYSQL_TYPE_LONGLONG:
        return TYPE_INTEGER;
    case MYSQL_TYPE_BIT:
        return TYPE_BIT;
    case MYSQL_TYPE_YEAR:
        return TYPE_YEAR;
    case MYSQL_TYPE_DECIMAL:
    case MYSQL_TYPE_NEWDECIMAL:
        return TYPE_DECIMAL;
    case MYSQL_TYPE_FLOAT:
        return TYPE_FLOAT;
    case MYSQL_TYPE_DOUBLE:
        return TYPE_DOUBLE;
    case MYSQL_TYPE_JSON:
        return TYPE_JSON;
    case MYSQL_TYPE_GEOMETRY:
        return TYPE_GEOMETRY;
    case MYSQL_TYPE_DATE:
    case MYSQL_TYPE_NEWDATE:
        return TYPE_DATE;
    case MYSQL_TYPE_TIME:
        return TYPE_TIME;
    case MYSQL_TYPE_DATETIME:
        return TYPE_DATETIME;
    case MYSQL_TYPE_TIMESTAMP:
        return TYPE_TIMESTAMP;
    default:
        return field->type == VECTOR_FIELD_TYPE ? TYPE_VECTOR : get_string_type(field);
    }
}

/* The length of a DECIMAL includes its sign and its decimal point. */
static unsigned get_precision(const MYSQL_FIELD *field) {
    if (get_value_type(field) != TYPE_DECIMAL)
        return 0;
    return (unsigned)field->length - (field->decimals > 0) - !(field->flags & UNSIGNED_FLAG);
}

ValueFormat connection_get_column_format(const Connection *connection, size_t column_index) {
    const MYSQL_FIELD *field = get_field(connection, column_index);
    return (ValueFormat){.type = get_value_type(field),
                         .is_unsigned = field->flags & UNSIGNED_FLAG,
                         .zerofill = field->flags & ZEROFILL_FLAG,
                         .decimals = field->decimals,
                         .precision = get_precision(field)};
}
