/* How the server sends a value, as far as JSON encoding depends on it. */
#pragma once

/* Stored fingerprints hash these values: never change or reuse one. Their order has no meaning. */
typedef enum {
    TYPE_INTEGER = 0,
    TYPE_BIT = 1,
    TYPE_YEAR = 2,
    TYPE_DECIMAL = 3,
    TYPE_FLOAT = 4,
    TYPE_DOUBLE = 5,
    TYPE_TEXT = 6,
    TYPE_SET = 7,
    TYPE_JSON = 8,
    TYPE_BINARY = 9,
    TYPE_GEOMETRY = 10,
    TYPE_DATE = 11,
    TYPE_TIME = 12,
    TYPE_DATETIME = 13,
    TYPE_TIMESTAMP = 14,
    TYPE_VECTOR = 15,
    VALUE_TYPE_COUNT = 16
} ValueType;

typedef struct {
    ValueType type;
    bool is_unsigned, zerofill;
    unsigned decimals;
    unsigned precision; /* of a DECIMAL: the declared number of digits */
    /* A utf8mb3 column on MySQL, whose conversion to utf8mb4 would turn each surrogate into `???`. */
    bool is_selected_as_binary;
} ValueFormat;

typedef struct {
    bool is_number, is_integer, has_date, has_time;
} ValueTypeTraits;

/* Indexed by ValueType. */
extern const ValueTypeTraits value_type_traits[];

static inline bool type_is_integral(ValueType type) {
    return value_type_traits[type].is_integer;
}

static inline bool type_is_number(ValueType type) {
    return value_type_traits[type].is_number;
}

static inline bool type_is_temporal(ValueType type) {
    return value_type_traits[type].has_date || value_type_traits[type].has_time;
}

static inline bool type_has_date_and_time(ValueType type) {
    return value_type_traits[type].has_date && value_type_traits[type].has_time;
}
