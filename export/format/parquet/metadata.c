#include "export/format/parquet/metadata.h"

#include "export/format/parquet/thrift.h"

typedef enum { ENCODING_PLAIN = 0, ENCODING_RLE = 3, ENCODING_RLE_DICTIONARY = 8 } Encoding;
typedef enum { PAGE_TYPE_DATA = 0, PAGE_TYPE_DICTIONARY = 2 } PageType;
typedef enum { REPETITION_REQUIRED = 0, REPETITION_OPTIONAL = 1, REPETITION_REPEATED = 2 } Repetition;
typedef enum { COMPRESSION_CODEC_SNAPPY = 1, COMPRESSION_CODEC_ZSTD = 6 } CompressionCodec;

/* The annotations that readers without logical types use. Wider integers follow the 8-bit ones. */
typedef enum {
    CONVERTED_UTF8 = 0,
    CONVERTED_MAP = 1,
    CONVERTED_LIST = 3,
    CONVERTED_DECIMAL = 5,
    CONVERTED_DATE = 6,
    CONVERTED_TIMESTAMP_MICROS = 10,
    CONVERTED_UINT_8 = 11,
    CONVERTED_INT_8 = 15,
} ConvertedType;

/* The field IDs of the LogicalType union. */
typedef enum {
    LOGICAL_NONE = 0,
    LOGICAL_STRING = 1,
    LOGICAL_MAP = 2,
    LOGICAL_LIST = 3,
    LOGICAL_DECIMAL = 5,
    LOGICAL_DATE = 6,
    LOGICAL_TIMESTAMP = 8,
    LOGICAL_INTEGER = 10,
} LogicalType;

typedef struct {
    LogicalType logical_type;
    unsigned converted_type;
} Annotation;

static PageType get_page_type(ParquetPageKind kind) {
    return kind == PAGE_DICTIONARY ? PAGE_TYPE_DICTIONARY : PAGE_TYPE_DATA;
}

static Encoding get_encoding(ParquetPageKind kind) {
    return kind == PAGE_DICTIONARY_INDEXES ? ENCODING_RLE_DICTIONARY : ENCODING_PLAIN;
}

void parquet_append_page_header(Buffer *output, const ParquetPageHeader *header) {
    enum { TYPE = 1, UNCOMPRESSED_SIZE, COMPRESSED_SIZE, DATA_PAGE_HEADER = 5, DICTIONARY_PAGE_HEADER = 7 };
    enum { VALUE_COUNT = 1, ENCODING, DEFINITION_LEVEL_ENCODING, REPETITION_LEVEL_ENCODING };
    bool is_dictionary = header->kind == PAGE_DICTIONARY;
    ThriftStruct page = {.output = output};
    thrift_write_i32(&page, TYPE, get_page_type(header->kind));
    thrift_write_i32(&page, UNCOMPRESSED_SIZE, header->uncompressed_size);
    thrift_write_i32(&page, COMPRESSED_SIZE, header->compressed_size);
    ThriftStruct details =
        thrift_begin_struct(&page, is_dictionary ? DICTIONARY_PAGE_HEADER : DATA_PAGE_HEADER);
    thrift_write_i32(&details, VALUE_COUNT, header->value_count);
    thrift_write_i32(&details, ENCODING, get_encoding(header->kind));
    if (!is_dictionary) {
        thrift_write_i32(&details, DEFINITION_LEVEL_ENCODING, ENCODING_RLE);
        thrift_write_i32(&details, REPETITION_LEVEL_ENCODING, ENCODING_RLE);
    }
    thrift_end_struct(&details);
    thrift_end_struct(&page);
}

static void write_statistics(ThriftStruct statistics, const ParquetChunk *chunk) {
    enum { NULL_COUNT = 3, MAX_VALUE = 5, MIN_VALUE, IS_MAX_EXACT, IS_MIN_EXACT };
    const ParquetBound *min = &chunk->statistics.min, *max = &chunk->statistics.max;
    thrift_write_i64(&statistics, NULL_COUNT, chunk->null_count);
    if (chunk->statistics.has_bounds) {
        thrift_write_binary(&statistics, MAX_VALUE, (Bytes){max->data, max->size});
        thrift_write_binary(&statistics, MIN_VALUE, (Bytes){min->data, min->size});
        thrift_write_bool(&statistics, IS_MAX_EXACT, !max->is_truncated);
        thrift_write_bool(&statistics, IS_MIN_EXACT, !min->is_truncated);
    }
    thrift_end_struct(&statistics);
}

/* A reader filters by the dictionary only if these counts show that no page has plain values. */
static void write_page_counts(ThriftStruct *parent, unsigned field_id, const ParquetChunk *chunk) {
    enum { PAGE_TYPE = 1, ENCODING, COUNT };
    size_t kind_count = 0;
    for (unsigned kind = 0; kind < PAGE_KIND_COUNT; kind++)
        kind_count += chunk->page_counts[kind] > 0;
    thrift_begin_list(parent, field_id, THRIFT_STRUCT, kind_count);
    for (unsigned kind = 0; kind < PAGE_KIND_COUNT; kind++) {
        if (!chunk->page_counts[kind])
            continue;
        ThriftStruct element = {.output = parent->output};
        thrift_write_i32(&element, PAGE_TYPE, get_page_type(kind));
        thrift_write_i32(&element, ENCODING, get_encoding(kind));
        thrift_write_i32(&element, COUNT, chunk->page_counts[kind]);
        thrift_end_struct(&element);
    }
}

static void write_column_metadata(ThriftStruct metadata, const ParquetChunk *chunk, BlockCodec codec,
                                  uint64_t offset) {
    enum {
        TYPE = 1,
        ENCODINGS,
        PATH,
        CODEC,
        VALUE_COUNT,
        UNCOMPRESSED_SIZE,
        COMPRESSED_SIZE,
        DATA_PAGE_OFFSET = 9,
        DICTIONARY_PAGE_OFFSET = 11,
        STATISTICS,
        ENCODING_STATISTICS
    };
    bool has_dictionary = chunk->dictionary_page_size > 0;
    thrift_write_i32(&metadata, TYPE, chunk->field->physical_type);
    thrift_begin_list(&metadata, ENCODINGS, THRIFT_I32, has_dictionary ? 3 : 2);
    thrift_append_integer(metadata.output, ENCODING_PLAIN);
    thrift_append_integer(metadata.output, ENCODING_RLE);
    if (has_dictionary)
        thrift_append_integer(metadata.output, ENCODING_RLE_DICTIONARY);
    g_autoptr(GPtrArray) path = parquet_field_get_path(chunk->field);
    thrift_begin_list(&metadata, PATH, THRIFT_BINARY, path->len);
    for (guint i = 0; i < path->len; i++)
        thrift_append_binary(metadata.output, bytes_from_string(path->pdata[i]));
    thrift_write_i32(&metadata, CODEC,
                     codec == BLOCK_CODEC_ZSTD ? COMPRESSION_CODEC_ZSTD : COMPRESSION_CODEC_SNAPPY);
    thrift_write_i64(&metadata, VALUE_COUNT, chunk->value_count);
    thrift_write_i64(&metadata, UNCOMPRESSED_SIZE, chunk->uncompressed_size);
    thrift_write_i64(&metadata, COMPRESSED_SIZE, chunk->compressed_size);
    thrift_write_i64(&metadata, DATA_PAGE_OFFSET, offset + chunk->dictionary_page_size);
    if (has_dictionary)
        thrift_write_i64(&metadata, DICTIONARY_PAGE_OFFSET, offset);
    write_statistics(thrift_begin_struct(&metadata, STATISTICS), chunk);
    write_page_counts(&metadata, ENCODING_STATISTICS, chunk);
    thrift_end_struct(&metadata);
}

void parquet_footer_add_row_group(ParquetFooter *footer, const ParquetChunk *chunks, uint64_t offset,
                                  uint64_t row_count) {
    enum { COLUMNS = 1, UNCOMPRESSED_SIZE, ROW_COUNT, FILE_OFFSET = 5, COMPRESSED_SIZE };
    enum { DEPRECATED_OFFSET = 2, METADATA };
    uint64_t uncompressed_size = 0, compressed_size = 0;
    ThriftStruct row_group = {.output = &footer->row_groups};
    thrift_begin_list(&row_group, COLUMNS, THRIFT_STRUCT, footer->root->column_count);
    for (const ParquetChunk *chunk = chunks; chunk < chunks + footer->root->column_count; chunk++) {
        ThriftStruct column = {.output = row_group.output};
        thrift_write_i64(&column, DEPRECATED_OFFSET, 0);
        write_column_metadata(thrift_begin_struct(&column, METADATA), chunk, footer->codec,
                              offset + compressed_size);
        thrift_end_struct(&column);
        uncompressed_size += chunk->uncompressed_size;
        compressed_size += chunk->compressed_size;
    }
    thrift_write_i64(&row_group, UNCOMPRESSED_SIZE, uncompressed_size);
    thrift_write_i64(&row_group, ROW_COUNT, row_count);
    thrift_write_i64(&row_group, FILE_OFFSET, offset);
    thrift_write_i64(&row_group, COMPRESSED_SIZE, compressed_size);
    thrift_end_struct(&row_group);
    footer->row_group_count++;
    footer->row_count += row_count;
}

static Annotation get_annotation(const SchemaNode *type) {
    switch (type->kind) {
    case SCHEMA_INTEGER:
        return (Annotation){LOGICAL_INTEGER, (type->is_unsigned ? CONVERTED_UINT_8 : CONVERTED_INT_8) +
                                                 (unsigned)__builtin_ctz(type->bit_width / 8)};
    case SCHEMA_DECIMAL:
        return (Annotation){LOGICAL_DECIMAL, CONVERTED_DECIMAL};
    case SCHEMA_DATE:
        return (Annotation){LOGICAL_DATE, CONVERTED_DATE};
    case SCHEMA_DATETIME:
    case SCHEMA_TIMESTAMP:
        return (Annotation){LOGICAL_TIMESTAMP, CONVERTED_TIMESTAMP_MICROS};
    case SCHEMA_NUMBER:
    case SCHEMA_STRING:
    case SCHEMA_TIME:
    case SCHEMA_JSON:
    case SCHEMA_GEOMETRY:
        return (Annotation){LOGICAL_STRING, CONVERTED_UTF8};
    case SCHEMA_LIST:
        return (Annotation){LOGICAL_LIST, CONVERTED_LIST};
    case SCHEMA_MAP:
        return (Annotation){LOGICAL_MAP, CONVERTED_MAP};
    default:
        return (Annotation){};
    }
}

static void write_logical_type(ThriftStruct variant, LogicalType logical_type, const SchemaNode *type) {
    enum { SCALE = 1, PRECISION };
    enum { BIT_WIDTH = 1, IS_SIGNED };
    enum { IS_ADJUSTED_TO_UTC = 1, UNIT };
    enum { MICROSECONDS = 2 };
    ThriftStruct parameters = thrift_begin_struct(&variant, logical_type);
    if (logical_type == LOGICAL_DECIMAL) {
        thrift_write_i32(&parameters, SCALE, type->scale);
        thrift_write_i32(&parameters, PRECISION, type->precision);
    } else if (logical_type == LOGICAL_INTEGER) {
        thrift_write_i8(&parameters, BIT_WIDTH, type->bit_width);
        thrift_write_bool(&parameters, IS_SIGNED, !type->is_unsigned);
    } else if (logical_type == LOGICAL_TIMESTAMP) {
        thrift_write_bool(&parameters, IS_ADJUSTED_TO_UTC, type->kind == SCHEMA_TIMESTAMP);
        ThriftStruct unit = thrift_begin_struct(&parameters, UNIT);
        thrift_write_empty_struct(&unit, MICROSECONDS);
        thrift_end_struct(&unit);
    }
    thrift_end_struct(&parameters);
    thrift_end_struct(&variant);
}

/* Appends the subtree in depth-first order, and returns the number of elements. */
static size_t append_schema_elements(Buffer *output, const ParquetField *field) {
    enum {
        TYPE = 1,
        TYPE_LENGTH,
        REPETITION,
        NAME,
        CHILD_COUNT,
        CONVERTED_TYPE,
        SCALE,
        PRECISION,
        LOGICAL_TYPE = 10
    };
    const char *group_name = parquet_field_get_group_name(field);
    bool is_decimal = field->type.kind == SCHEMA_DECIMAL;
    Annotation annotation = get_annotation(&field->type);
    ThriftStruct element = {.output = output};
    if (!field->child_count)
        thrift_write_i32(&element, TYPE, field->physical_type);
    if (is_decimal)
        thrift_write_i32(&element, TYPE_LENGTH, field->value_size);
    thrift_write_i32(&element, REPETITION,
                     field->type.is_nullable ? REPETITION_OPTIONAL : REPETITION_REQUIRED);
    thrift_write_binary(&element, NAME, bytes_from_string(field->type.name));
    if (field->child_count)
        thrift_write_i32(&element, CHILD_COUNT, group_name ? 1 : field->child_count);
    if (annotation.logical_type)
        thrift_write_i32(&element, CONVERTED_TYPE, annotation.converted_type);
    if (is_decimal) {
        thrift_write_i32(&element, SCALE, field->type.scale);
        thrift_write_i32(&element, PRECISION, field->type.precision);
    }
    if (annotation.logical_type)
        write_logical_type(thrift_begin_struct(&element, LOGICAL_TYPE), annotation.logical_type,
                           &field->type);
    thrift_end_struct(&element);

    if (group_name) {
        ThriftStruct group = {.output = output};
        thrift_write_i32(&group, REPETITION, REPETITION_REPEATED);
        thrift_write_binary(&group, NAME, bytes_from_string(group_name));
        thrift_write_i32(&group, CHILD_COUNT, field->child_count);
        thrift_end_struct(&group);
    }
    size_t element_count = group_name ? 2 : 1;
    for (size_t i = 0; i < field->child_count; i++)
        element_count += append_schema_elements(output, &field->children[i]);
    return element_count;
}

void parquet_footer_serialize(const ParquetFooter *footer, Buffer *output) {
    enum { VERSION = 1, SCHEMA, ROW_COUNT, ROW_GROUPS, CREATED_BY = 6, COLUMN_ORDERS };
    enum { TYPE_DEFINED_ORDER = 1 };
    size_t start_offset = output->size;
    g_auto(Buffer) elements = {};
    size_t element_count = append_schema_elements(&elements, footer->root);
    ThriftStruct file = {.output = output};
    thrift_write_i32(&file, VERSION, 1);
    thrift_begin_list(&file, SCHEMA, THRIFT_STRUCT, element_count);
    buffer_append(output, buffer_get_bytes(&elements));
    thrift_write_i64(&file, ROW_COUNT, footer->row_count);
    thrift_begin_list(&file, ROW_GROUPS, THRIFT_STRUCT, footer->row_group_count);
    buffer_append(output, buffer_get_bytes(&footer->row_groups));
    thrift_write_binary(&file, CREATED_BY, BYTES("rowfold version " ROWFOLD_VERSION));
    /* Without these, readers ignore the statistics. */
    thrift_begin_list(&file, COLUMN_ORDERS, THRIFT_STRUCT, footer->root->column_count);
    for (size_t i = 0; i < footer->root->column_count; i++) {
        ThriftStruct order = {.output = output};
        thrift_write_empty_struct(&order, TYPE_DEFINED_ORDER);
        thrift_end_struct(&order);
    }
    thrift_end_struct(&file);
    uint32_t size = GUINT32_TO_LE((uint32_t)(output->size - start_offset));
    buffer_append(output, (Bytes){(const char *)&size, sizeof size});
    buffer_append(output, BYTES(PARQUET_MAGIC));
}
