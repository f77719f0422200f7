#include "base/buffer.h"

#include <stdio.h>

Bytes bytes_trim(Bytes bytes) {
    while (bytes.size && g_ascii_isspace(bytes.data[0]))
        bytes = bytes_skip(bytes, 1);
    while (bytes.size && g_ascii_isspace(bytes.data[bytes.size - 1]))
        bytes.size--;
    return bytes;
}

void buffer_grow(Buffer *buffer, size_t extra_size) {
    buffer->capacity = MAX(buffer->size + extra_size + 64, buffer->capacity + buffer->capacity / 2);
    buffer->data = g_realloc(buffer->data, buffer->capacity);
}

void buffer_clear(Buffer *buffer) {
    g_free(buffer->data);
    *buffer = (Buffer){};
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
    for (size_t capacity = 128;;) {
        va_list arguments;
        va_start(arguments, format);
        size_t size = (size_t)vsnprintf(buffer_reserve(buffer, capacity), capacity, format, arguments);
        va_end(arguments);
        if (size < capacity) {
            buffer->size += size;
            return;
        }
        capacity = size + 1;
    }
}

void buffer_append_hex(Buffer *buffer, Bytes bytes) {
    static const char digits[] = "0123456789abcdef";
    char *output = buffer_extend(buffer, 2 * bytes.size);
    for (size_t i = 0; i < bytes.size; i++) {
        *output++ = digits[(uint8_t)bytes.data[i] >> 4];
        *output++ = digits[(uint8_t)bytes.data[i] & 15];
    }
}
