/* Writes Thrift's compact protocol, in which Parquet stores its metadata. */
#pragma once

#include "base/buffer.h"

typedef enum {
    THRIFT_TRUE = 1,
    THRIFT_FALSE = 2,
    THRIFT_I8 = 3,
    THRIFT_I32 = 5,
    THRIFT_I64 = 6,
    THRIFT_BINARY = 8,
    THRIFT_LIST = 9,
    THRIFT_STRUCT = 12,
} ThriftType;

/* An open struct. `{output}` starts an outermost struct, or an element of a list. Each `field_id` must exceed
 * the previous one by 1 to 15. */
typedef struct {
    Buffer *output;
    unsigned previous_field_id;
} ThriftStruct;

/* ULEB128. */
void thrift_append_varint(Buffer *output, uint64_t value);

/* Elements of a list. */
void thrift_append_integer(Buffer *output, int64_t value);
void thrift_append_binary(Buffer *output, Bytes value);

void thrift_write_bool(ThriftStruct *parent, unsigned field_id, bool value);
void thrift_write_i8(ThriftStruct *parent, unsigned field_id, unsigned value);
void thrift_write_i32(ThriftStruct *parent, unsigned field_id, uint64_t value);
void thrift_write_i64(ThriftStruct *parent, unsigned field_id, uint64_t value);
void thrift_write_binary(ThriftStruct *parent, unsigned field_id, Bytes value);

/* The caller then appends `element_count` elements. */
void thrift_begin_list(ThriftStruct *parent, unsigned field_id, ThriftType element_type,
                       size_t element_count);

ThriftStruct thrift_begin_struct(ThriftStruct *parent, unsigned field_id);
void thrift_end_struct(const ThriftStruct *open_struct);
void thrift_write_empty_struct(ThriftStruct *parent, unsigned field_id);
