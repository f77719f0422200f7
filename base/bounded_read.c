#include "base/bounded_read.h"

#include "base/file_io.h"

bool bounded_sink_append(void *sink, Bytes chunk, GError **error) {
    const BoundedSink *bounded_sink = sink;
    if (chunk.size > bounded_sink->max_size - bounded_sink->content->size) {
        bool is_in_mib = bounded_sink->max_size % MIB == 0;
        return fail_with_code(
            error, ERROR_TOO_LARGE, "%s is larger than the limit of %zu %s", bounded_sink->name,
            is_in_mib ? bounded_sink->max_size / MIB : bounded_sink->max_size, is_in_mib ? "MiB" : "bytes");
    }
    buffer_append(bounded_sink->content, chunk);
    return true;
}

bool file_read_bounded(const char *path, size_t max_size, Buffer *content, GError **error) {
    BoundedSink sink = {.name = path ? path : "the standard input", .max_size = max_size, .content = content};
    return path ? file_read(path, bounded_sink_append, &sink, error)
                : file_read_standard_input(bounded_sink_append, &sink, error);
}

char *file_read_bounded_string(const char *path, size_t max_size, GError **error) {
    g_auto(Buffer) content = {};
    if (!file_read_bounded(path, max_size, &content, error))
        return nullptr;
    return g_strdup(buffer_get_string(&content));
}
