/* A table map event: how each column of a table is laid out in its row images. */
#pragma once

#include "base/vector.h"
#include "db/binlog/cursor.h"
#include "db/binlog/event.h"

constexpr int TABLE_ID_SIZE = 6;

typedef enum {
    LOGGED_TINY = 1,
    LOGGED_SHORT = 2,
    LOGGED_LONG = 3,
    LOGGED_FLOAT = 4,
    LOGGED_DOUBLE = 5,
    LOGGED_OLD_TIMESTAMP = 7,
    LOGGED_LONGLONG = 8,
    LOGGED_INT24 = 9,
    LOGGED_DATE = 10,
    LOGGED_OLD_TIME = 11,
    LOGGED_OLD_DATETIME = 12,
    LOGGED_YEAR = 13,
    LOGGED_VARCHAR = 15,
    LOGGED_BIT = 16,
    LOGGED_TIMESTAMP = 17,
    LOGGED_DATETIME = 18,
    LOGGED_TIME = 19,
    LOGGED_TYPED_ARRAY = 20,
    LOGGED_COMPRESSED_BLOB = 140,
    LOGGED_COMPRESSED_VARCHAR = 141,
    LOGGED_VECTOR = 242,
    LOGGED_JSON = 245,
    LOGGED_DECIMAL = 246,
    LOGGED_ENUM = 247,
    LOGGED_SET = 248,
    LOGGED_BLOB = 252,
    LOGGED_CHAR = 254,
    LOGGED_GEOMETRY = 255,
} LoggedType;

typedef struct {
    LoggedType type;
    uint8_t size; /* in bytes: the value, or its length prefix if `has_length` */
    bool has_length;
    uint8_t decimals;
    uint16_t width; /* digits of a DECIMAL, bits of a BIT, bytes of a CHAR */
} LoggedColumn;

/* Zero-initialized is empty. Reused across table map events. */
struct TableLayout {
    TableMap map;
    uint64_t id;
    bool readable; /* every type is known */
    size_t json_count;
    Buffer names;
    VECTOR(LoggedColumn) columns;
};

[[nodiscard]] bool layout_parse(TableLayout *layout, Bytes body, GError **error);
void layout_free(TableLayout *layout);

static inline const LoggedColumn *layout_get_columns(const TableLayout *layout) {
    return layout->columns.items;
}

/* The size in bytes of `digit_count` digits on one side of a DECIMAL's point. */
static inline size_t decimal_get_size(size_t digit_count) {
    return digit_count / 9 * 4 + (digit_count % 9 + 1) / 2;
}
