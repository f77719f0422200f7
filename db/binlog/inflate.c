#include "db/binlog/inflate.h"

#define ZLIB_CONST
#include <zlib.h>

#include "db/binlog/format.h"

/* The first byte encodes the method, whether the zlib wrapper is omitted, and the size field's width. */
constexpr int METHOD_MASK = 0xf0;
constexpr int METHOD_ZLIB = 0x80;
constexpr int RAW_DEFLATE_FLAG = 0x08;
constexpr int WIDTH_MASK = 0x07;

constexpr int MAX_DEFLATE_RATIO = 1032;

bool inflate_append(Buffer *output, Bytes compressed) {
    Cursor cursor = cursor_from_bytes(compressed);
    uint64_t header = cursor_read_integer(&cursor, 1);
    uint64_t size = decode_big_endian(cursor_read_bytes(&cursor, header & WIDTH_MASK));
    if (cursor.overrun || (header & METHOD_MASK) != METHOD_ZLIB || size > MAX_EVENT_SIZE ||
        size > cursor.remaining.size * MAX_DEFLATE_RATIO)
        return false;
    z_stream stream = {.next_in = (const Bytef *)cursor.remaining.data,
                       .avail_in = (uInt)cursor.remaining.size,
                       .next_out = (Bytef *)buffer_reserve(output, size),
                       .avail_out = (uInt)size};
    if (inflateInit2(&stream, header & RAW_DEFLATE_FLAG ? -MAX_WBITS : MAX_WBITS) != Z_OK)
        return false;
    bool is_complete = inflate(&stream, Z_FINISH) == Z_STREAM_END && !stream.avail_out;
    inflateEnd(&stream);
    output->size += is_complete ? size : 0;
    return is_complete;
}
