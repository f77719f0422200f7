/* Each shred_ function takes the start of a value and the repetition level of its first leaf entries. It
 * returns the end of the value, or null after record_mismatch. */
#include "export/format/parquet/shredder.h"

#include "export/document/value/raw_json.h"
#include "export/document/value/surrogates.h"
#include "export/format/parquet/scalars.h"

constexpr size_t MAX_RETAINED_SIZE = MIB;
constexpr size_t MAX_EXCERPT_SIZE = 60;

static const char *shred_container(ParquetShredder *shredder, const ParquetField *field, const char *cursor,
                                   uint8_t repetition_level);

[[gnu::cold]] static const char *record_mismatch(ParquetShredder *shredder, const ParquetField *field,
                                                 const char *cursor) {
    shredder->failed_field = field;
    shredder->failed_text = cursor;
    return nullptr;
}

static inline bool has_character(const ParquetShredder *shredder, const char *cursor, char character) {
    return cursor < shredder->end && *cursor == character;
}

/* Compares the first and last `word_size` bytes of two strings of `size` bytes. */
static inline bool have_equal_ends(const char *a, const char *b, size_t size, size_t word_size) {
    return memcmp(a, b, word_size) == 0 && memcmp(a + size - word_size, b + size - word_size, word_size) == 0;
}

/* `prefix` has at least four bytes. Most have at most 16, which are compared without a call. */
static inline bool has_prefix(const ParquetShredder *shredder, const char *cursor, Bytes prefix) {
    if ((size_t)(shredder->end - cursor) < prefix.size)
        return false;
    if (prefix.size <= 8)
        return have_equal_ends(cursor, prefix.data, prefix.size, 4);
    if (prefix.size <= 16)
        return have_equal_ends(cursor, prefix.data, prefix.size, 8);
    return memcmp(cursor, prefix.data, prefix.size) == 0;
}

static void add_nulls(ParquetShredder *shredder, const ParquetField *field, ParquetLevels levels) {
    for (size_t i = 0; i < field->column_count; i++)
        parquet_column_add_null(&shredder->columns[field->first_column_index + i], levels);
}

static void add_null_value(ParquetShredder *shredder, const ParquetField *field, uint8_t repetition_level) {
    add_nulls(shredder, field, (ParquetLevels){repetition_level, (uint8_t)(field->definition_level - 1)});
}

/* A map key from a JSON column can have an escape of a lone surrogate, which UTF-8 cannot represent. */
static void replace_surrogates(Buffer *text) {
    char *end = text->data + text->size;
    for (char *lead = memchr(text->data, SURROGATE_LEAD, text->size); lead;
         lead = memchr(lead + 1, SURROGATE_LEAD, (size_t)(end - lead - 1)))
        if (surrogate_starts_at(lead, end))
            g_unichar_to_utf8(U'\uFFFD', lead);
}

/* The decode_ functions return the length of the token that `text` starts with, or 0 if it is invalid. */
static inline size_t decode_string(ParquetShredder *shredder, Bytes text, Bytes *value) {
    bool has_escapes;
    size_t length = raw_json_scan_string(text, &has_escapes);
    *value = (Bytes){text.data + 1, length - 2};
    if (length && has_escapes) {
        shredder->decoded_value.size = 0;
        raw_json_append_unquoted(&shredder->decoded_value, (Bytes){text.data, length});
        replace_surrogates(&shredder->decoded_value);
        *value = buffer_get_bytes(&shredder->decoded_value);
    }
    return length;
}

static size_t decode_base64(ParquetShredder *shredder, Bytes text, Bytes *value) {
    bool has_escapes;
    size_t length = raw_json_scan_string(text, &has_escapes);
    if (!length || has_escapes || (length - 2) % 4)
        return 0;
    Bytes encoded = {text.data + 1, length - 2};
    size_t max_size = encoded.size / 4 * 3, padding_size = 0;
    while (padding_size < MIN(encoded.size, 2) && encoded.data[encoded.size - 1 - padding_size] == '=')
        padding_size++;
    shredder->decoded_value.size = 0;
    char *target = buffer_reserve(&shredder->decoded_value, max_size + 3);
    int state = 0;
    unsigned saved_bits = 0;
    *value = (Bytes){target,
                     g_base64_decode_step(encoded.data, encoded.size, (guchar *)target, &state, &saved_bits)};
    /* GLib skips invalid characters. */
    return value->size == max_size - padding_size ? length : 0;
}

static size_t decode_decimal(const ParquetField *field, Bytes text, char *target) {
    __int128 unscaled_value = 0;
    size_t length = scalar_parse_decimal(text, &field->type, &unscaled_value);
    for (size_t i = field->value_size; i--; unscaled_value >>= 8)
        target[i] = (char)unscaled_value;
    return length;
}

static size_t decode_float(const ParquetField *field, Bytes text, uint64_t *bits) {
    union {
        float value;
        uint32_t bits;
    } narrow = {};
    union {
        double value;
        uint64_t bits;
    } wide = {};
    bool is_narrow = field->type.kind == SCHEMA_FLOAT;
    size_t length =
        is_narrow ? scalar_parse_float(text, &narrow.value) : scalar_parse_double(text, &wide.value);
    *bits = is_narrow ? narrow.bits : wide.bits;
    return length;
}

static const char *shred_leaf(ParquetShredder *shredder, const ParquetField *field, const char *cursor,
                              uint8_t repetition_level) {
    Bytes text = {cursor, (size_t)(shredder->end - cursor)};
    uint64_t bits = 0;
    char decimal[sizeof(__int128)];
    Bytes value = {(const char *)&bits, field->value_size};
    size_t length;
    bool is_valid_date = true;
    switch (field->type.kind) {
    case SCHEMA_STRING:
    case SCHEMA_TIME:
        length = decode_string(shredder, text, &value);
        break;
    case SCHEMA_INTEGER:
        length = scalar_parse_integer(text, &field->type, &bits);
        break;
    case SCHEMA_BOOLEAN:
        bits = has_prefix(shredder, cursor, BYTES("true"));
        length = bits ? strlen("true") : has_prefix(shredder, cursor, BYTES("false")) ? strlen("false") : 0;
        break;
    case SCHEMA_DECIMAL:
        length = decode_decimal(field, text, decimal);
        value.data = decimal;
        break;
    case SCHEMA_FLOAT:
    case SCHEMA_DOUBLE:
        length = decode_float(field, text, &bits);
        break;
    case SCHEMA_DATE:
    case SCHEMA_DATETIME:
    case SCHEMA_TIMESTAMP:
        length = scalar_parse_date(text, field->type.kind, (int64_t *)&bits, &is_valid_date);
        break;
    case SCHEMA_BYTES:
        length = decode_base64(shredder, text, &value);
        break;
    default:
        length = field->type.kind == SCHEMA_NUMBER ? raw_json_scan_number(text) : raw_json_scan_value(text);
        value = (Bytes){cursor, length};
        break;
    }
    if (!length || (!is_valid_date && !field->type.is_nullable))
        return record_mismatch(shredder, field, cursor);
    bits = GUINT64_TO_LE(bits);
    if (is_valid_date) {
        parquet_column_add_value(&shredder->columns[field->first_column_index], repetition_level, value);
    } else {
        shredder->invalid_date_count++;
        add_null_value(shredder, field, repetition_level);
    }
    return cursor + length;
}

static inline const char *shred_value(ParquetShredder *shredder, const ParquetField *field,
                                      const char *cursor, uint8_t repetition_level) {
    if (has_prefix(shredder, cursor, BYTES("null"))) {
        if (!field->type.is_nullable)
            return record_mismatch(shredder, field, cursor);
        add_null_value(shredder, field, repetition_level);
        return cursor + strlen("null");
    }
    return field->child_count ? shred_container(shredder, field, cursor, repetition_level)
                              : shred_leaf(shredder, field, cursor, repetition_level);
}

static const char *shred_struct(ParquetShredder *shredder, const ParquetField *field, const char *cursor,
                                uint8_t repetition_level) {
    for (const ParquetField *child = field->children; child < field->children + field->child_count; child++) {
        if (!has_prefix(shredder, cursor, child->prefix))
            return record_mismatch(shredder, child, cursor);
        cursor = shred_value(shredder, child, cursor + child->prefix.size, repetition_level);
        if (!cursor)
            return nullptr;
    }
    return has_character(shredder, cursor, '}') ? cursor + 1 : record_mismatch(shredder, field, cursor);
}

static const char *shred_map_entry(ParquetShredder *shredder, const ParquetField *map, const char *cursor,
                                   uint8_t repetition_level) {
    cursor = shred_leaf(shredder, &map->children[0], cursor, repetition_level);
    if (!cursor)
        return nullptr;
    if (!has_character(shredder, cursor, ':'))
        return record_mismatch(shredder, map, cursor);
    return shred_value(shredder, &map->children[1], cursor + 1, repetition_level);
}

static const char *shred_container(ParquetShredder *shredder, const ParquetField *field, const char *cursor,
                                   uint8_t repetition_level) {
    if (field->type.kind == SCHEMA_STRUCT)
        return shred_struct(shredder, field, cursor, repetition_level);
    bool is_map = field->type.kind == SCHEMA_MAP;
    char closing_bracket = is_map ? '}' : ']';
    if (!has_character(shredder, cursor, is_map ? '{' : '['))
        return record_mismatch(shredder, field, cursor);
    if (has_character(shredder, cursor + 1, closing_bracket)) {
        add_nulls(shredder, field, (ParquetLevels){repetition_level, field->definition_level});
        return cursor + 2;
    }
    do {
        cursor = is_map ? shred_map_entry(shredder, field, cursor + 1, repetition_level)
                        : shred_value(shredder, field->children, cursor + 1, repetition_level);
        if (!cursor)
            return nullptr;
        repetition_level = field->children->repetition_level;
    } while (has_character(shredder, cursor, ','));
    return has_character(shredder, cursor, closing_bracket) ? cursor + 1
                                                            : record_mismatch(shredder, field, cursor);
}

static bool report_mismatch(const ParquetShredder *shredder, Bytes document, GError **error) {
    const ParquetField *field = shredder->failed_field;
    g_autoptr(GPtrArray) path = parquet_field_get_path(field);
    g_ptr_array_add(path, nullptr);
    g_autofree char *name = g_strjoinv(".", (char **)path->pdata);
    size_t offset = (size_t)(shredder->failed_text - document.data);
    g_autofree char *excerpt =
        g_utf8_make_valid(shredder->failed_text, (gssize)MIN(document.size - offset, MAX_EXCERPT_SIZE));
    return fail_with_code(
        error, ERROR_CORRUPT,
        "the document does not match the schema: byte %zu starts `%s`, expected `%s` of type %s%s", offset,
        excerpt, field->parent ? name : "the document", schema_tree_get_type_name(&field->type),
        field->type.is_nullable ? "" : ", not null");
}

bool parquet_shredder_add(ParquetShredder *shredder, Bytes document, GError **error) {
    shredder->end = document.data + document.size;
    const char *cursor = shred_struct(shredder, shredder->root, document.data, 0);
    buffer_reset(&shredder->decoded_value, MAX_RETAINED_SIZE);
    if (cursor == shredder->end)
        return true;
    if (cursor)
        record_mismatch(shredder, shredder->root, cursor);
    return report_mismatch(shredder, document, error);
}

void parquet_shredder_clear(ParquetShredder *shredder) {
    buffer_clear(&shredder->decoded_value);
}
