#include "export/format/parquet/thrift.h"

constexpr unsigned MAX_NIBBLE = 15;

void thrift_append_varint(Buffer *output, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        buffer_append_char(output, (char)(value | 0x80));
    buffer_append_char(output, (char)value);
}

void thrift_append_integer(Buffer *output, int64_t value) {
    thrift_append_varint(output, (uint64_t)value << 1 ^ (uint64_t)(value >> 63));
}

void thrift_append_binary(Buffer *output, Bytes value) {
    thrift_append_varint(output, value.size);
    buffer_append(output, value);
}

static void write_field_header(ThriftStruct *parent, unsigned field_id, ThriftType type) {
    unsigned delta = field_id - parent->previous_field_id;
    g_assert(delta >= 1 && delta <= MAX_NIBBLE);
    buffer_append_char(parent->output, (char)(delta << 4 | type));
    parent->previous_field_id = field_id;
}

void thrift_write_bool(ThriftStruct *parent, unsigned field_id, bool value) {
    write_field_header(parent, field_id, value ? THRIFT_TRUE : THRIFT_FALSE);
}

void thrift_write_i8(ThriftStruct *parent, unsigned field_id, unsigned value) {
    g_assert(value <= INT8_MAX);
    write_field_header(parent, field_id, THRIFT_I8);
    buffer_append_char(parent->output, (char)value);
}

void thrift_write_i32(ThriftStruct *parent, unsigned field_id, uint64_t value) {
    g_assert(value <= INT32_MAX);
    write_field_header(parent, field_id, THRIFT_I32);
    thrift_append_integer(parent->output, (int64_t)value);
}

void thrift_write_i64(ThriftStruct *parent, unsigned field_id, uint64_t value) {
    write_field_header(parent, field_id, THRIFT_I64);
    thrift_append_integer(parent->output, (int64_t)value);
}

void thrift_write_binary(ThriftStruct *parent, unsigned field_id, Bytes value) {
    write_field_header(parent, field_id, THRIFT_BINARY);
    thrift_append_binary(parent->output, value);
}

void thrift_begin_list(ThriftStruct *parent, unsigned field_id, ThriftType element_type,
                       size_t element_count) {
    write_field_header(parent, field_id, THRIFT_LIST);
    buffer_append_char(parent->output, (char)(MIN(element_count, MAX_NIBBLE) << 4 | element_type));
    if (element_count >= MAX_NIBBLE)
        thrift_append_varint(parent->output, element_count);
}

ThriftStruct thrift_begin_struct(ThriftStruct *parent, unsigned field_id) {
    write_field_header(parent, field_id, THRIFT_STRUCT);
    return (ThriftStruct){.output = parent->output};
}

void thrift_end_struct(const ThriftStruct *open_struct) {
    buffer_append_char(open_struct->output, 0);
}

void thrift_write_empty_struct(ThriftStruct *parent, unsigned field_id) {
    ThriftStruct empty_struct = thrift_begin_struct(parent, field_id);
    thrift_end_struct(&empty_struct);
}
