#include "db/binlog/payload.h"

enum { FIELD_END, FIELD_COMPRESSED_SIZE, FIELD_METHOD, FIELD_UNCOMPRESSED_SIZE, FIELD_COUNT };
constexpr int METHOD_ZSTD = 0;
constexpr int METHOD_NONE = 255;

bool payload_open(Payload *payload, Bytes body, GError **error) {
    Cursor cursor = cursor_from_bytes(body);
    uint64_t fields[FIELD_COUNT] = {};
    for (uint64_t field = cursor_read_packed_integer(&cursor); field != FIELD_END;
         field = cursor_read_packed_integer(&cursor)) {
        Cursor value = cursor_from_bytes(cursor_read_bytes(&cursor, cursor_read_packed_integer(&cursor)));
        if (field < FIELD_COUNT)
            fields[field] = cursor_read_packed_integer(&value);
        cursor.overrun |= value.overrun;
    }
    payload->compressed = fields[FIELD_METHOD] == METHOD_ZSTD;
    uint64_t size = fields[payload->compressed ? FIELD_UNCOMPRESSED_SIZE : FIELD_COMPRESSED_SIZE];
    if (cursor.overrun || !size || fields[FIELD_COMPRESSED_SIZE] != cursor.remaining.size ||
        (!payload->compressed && fields[FIELD_METHOD] != METHOD_NONE))
        return fail_corrupt_event(error, "compressed transaction");
    if (!payload->context)
        payload->context = ZSTD_createDCtx();
    if (!payload->context)
        return fail_with_code(error, ERROR_FAILED,
                              "cannot allocate a zstd context for a compressed transaction");
    ZSTD_DCtx_reset(payload->context, ZSTD_reset_session_only);
    payload->input = (ZSTD_inBuffer){.src = cursor.remaining.data, .size = cursor.remaining.size};
    payload->remaining_size = size;
    return true;
}

/* Appends at most `max_size` bytes to `destination`. Returns false on an error or if it makes no
 * progress. */
static bool decompress_chunk(Payload *payload, Buffer *destination, size_t max_size) {
    ZSTD_inBuffer *input = &payload->input;
    size_t start_offset = input->pos;
    if (!payload->compressed) {
        input->pos += MIN(max_size, input->size - start_offset);
        buffer_append(destination,
                      (Bytes){(const char *)input->src + start_offset, input->pos - start_offset});
        return input->pos > start_offset;
    }
    ZSTD_outBuffer output = {.dst = buffer_reserve(destination, max_size), .size = max_size};
    if (ZSTD_isError(ZSTD_decompressStream(payload->context, &output, input)))
        return false;
    destination->size += output.pos;
    return output.pos || input->pos > start_offset;
}

/* Grows the buffer in chunks, so that a corrupt `size` causes no large allocation. */
static bool fill_event_buffer(Payload *payload, size_t size) {
    while (payload->event.size < size)
        if (!decompress_chunk(payload, &payload->event, MIN(size - payload->event.size, MIB)))
            return false;
    return true;
}

static bool has_trailing_data(Payload *payload) {
    size_t size = payload->event.size;
    while (payload->event.size == size && decompress_chunk(payload, &payload->event, 1)) {
    }
    return payload->event.size > size;
}

bool payload_next(Payload *payload, RawEvent *event, GError **error) {
    buffer_reset(&payload->event, 4 * MIB);
    size_t size = fill_event_buffer(payload, HEADER_SIZE)
                      ? raw_event_parse((Bytes){payload->event.data, payload->event.size}).size
                      : 0;
    if (size > MAX_EVENT_SIZE)
        return fail_with_code(error, ERROR_POSITION_LOST,
                              "binlog event decompresses to %zu bytes, more than %zu MiB", size,
                              MAX_EVENT_SIZE / MIB);
    if (size < HEADER_SIZE || size > payload->remaining_size || !fill_event_buffer(payload, size) ||
        (size == payload->remaining_size && has_trailing_data(payload)))
        return fail_corrupt_event(error, "compressed transaction");
    payload->remaining_size -= size;
    *event = raw_event_parse((Bytes){payload->event.data, payload->event.size});
    return true;
}

void payload_clear(Payload *payload) {
    ZSTD_freeDCtx(payload->context);
    buffer_clear(&payload->event);
}
