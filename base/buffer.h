/* A view of bytes, and a growable buffer whose appends are inlined for the per-row paths. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <string.h>

constexpr size_t KIB = 1024;
constexpr size_t MIB = 1024 * KIB;

/* Not NUL-terminated. A null `data` is SQL's NULL. */
typedef struct {
    const char *data;
    size_t size;
} Bytes;

#define BYTES(literal) ((Bytes){"" literal, sizeof(literal) - 1})

/* Arguments for "%.*s", truncated to 200 bytes for use in a message. */
#define BYTES_PRINTF_ARGS(bytes) (int)MIN((bytes).size, 200), (bytes).data

static inline Bytes bytes_from_string(const char *text) {
    return (Bytes){text, strlen(text)};
}

static inline Bytes bytes_skip(Bytes bytes, size_t offset) {
    return (Bytes){bytes.data + offset, bytes.size - offset};
}

static inline bool bytes_equal(Bytes a, Bytes b) {
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

/* Returns `bytes` without leading and trailing ASCII white space. */
Bytes bytes_trim(Bytes bytes);

/* A zero-initialized Buffer is empty. */
typedef struct {
    char *data;
    size_t size, capacity;
} Buffer;

void buffer_grow(Buffer *buffer, size_t extra_size);
void buffer_clear(Buffer *buffer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Buffer, buffer_clear)

/* Empties `buffer`, and frees its memory if the capacity exceeds `max_retained_size` bytes. */
static inline void buffer_reset(Buffer *buffer, size_t max_retained_size) {
    buffer->size = 0;
    if (buffer->capacity > max_retained_size)
        buffer_clear(buffer);
}

/* Ensures capacity for `extra_size` more bytes, and returns a pointer to the first. */
static inline char *buffer_reserve(Buffer *buffer, size_t extra_size) {
    if (G_UNLIKELY(buffer->capacity - buffer->size <= extra_size))
        buffer_grow(buffer, extra_size);
    return buffer->data + buffer->size;
}

/* Sets the end of the content to `end`, which points into reserved capacity. */
static inline void buffer_commit(Buffer *buffer, const char *end) {
    buffer->size = (size_t)(end - buffer->data);
}

static inline void *buffer_extend(Buffer *buffer, size_t extra_size) {
    char *start = buffer_reserve(buffer, extra_size);
    buffer->size += extra_size;
    return start;
}

static inline void buffer_append(Buffer *buffer, Bytes bytes) {
    memcpy(buffer_extend(buffer, bytes.size), bytes.data, bytes.size);
}

/* An inlined memcpy for the per-value paths, where most copies are short. Returns the end of the copy. */
static inline char *bytes_copy(char *destination, Bytes source) {
    size_t size = source.size;
    if (size > 32) {
        memcpy(destination, source.data, size);
    } else if (size >= 16) {
        memcpy(destination, source.data, 16);
        memcpy(destination + size - 16, source.data + size - 16, 16);
    } else if (size >= 8) {
        memcpy(destination, source.data, 8);
        memcpy(destination + size - 8, source.data + size - 8, 8);
    } else if (size >= 4) {
        memcpy(destination, source.data, 4);
        memcpy(destination + size - 4, source.data + size - 4, 4);
    } else if (size) {
        destination[0] = source.data[0];
        destination[size / 2] = source.data[size / 2];
        destination[size - 1] = source.data[size - 1];
    }
    return destination + size;
}

static inline void buffer_append_short(Buffer *buffer, Bytes bytes) {
    bytes_copy(buffer_extend(buffer, bytes.size), bytes);
}

static inline void buffer_append_char(Buffer *buffer, char c) {
    *(char *)buffer_extend(buffer, 1) = c;
}

void buffer_printf(Buffer *buffer, const char *format, ...) G_GNUC_PRINTF(2, 3);
void buffer_append_hex(Buffer *buffer, Bytes bytes);

static inline Bytes buffer_get_bytes(const Buffer *buffer) {
    return (Bytes){buffer->data ? buffer->data : "", buffer->size};
}

/* NUL-terminated; valid until the next change. */
static inline const char *buffer_get_string(Buffer *buffer) {
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->data;
}
