#include "export/storage/storage_json.h"

#include "base/bounded_read.h"

constexpr size_t MAX_FILE_SIZE = 64 * MIB;

bool storage_read_optional_json(Storage *storage, const char *location, json_t **value, GError **error) {
    *value = nullptr;
    g_auto(Buffer) content = {};
    BoundedSink sink = {.name = location, .max_size = MAX_FILE_SIZE, .content = &content};
    g_autoptr(GError) read_error = nullptr;
    bool is_read = storage_read_file(storage, location, 0, bounded_sink_append, &sink, &read_error);
    if (!is_read && !error_has_code(read_error, ERROR_TOO_LARGE))
        return error_has_code(read_error, ERROR_NOT_FOUND) || fail_with_cause(error, &read_error);
    if (is_read && jansson_check_value_count(buffer_get_bytes(&content), location, nullptr))
        *value = json_loadb(buffer_get_string(&content), content.size, 0, nullptr);
    if (!*value)
        *value = json_null();
    return true;
}

bool storage_write_json(Storage *storage, const char *location, const json_t *value, GError **error) {
    g_autofree char *text = json_dumps(value, JSON_INDENT(2));
    if (!text)
        return fail_with_code(error, ERROR_FAILED, "cannot write %s: the JSON value contains invalid UTF-8",
                              location);
    g_autofree char *line = g_strconcat(text, "\n", nullptr);
    return storage_write_bytes(storage, location, bytes_from_string(line), error);
}
