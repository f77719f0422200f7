#include "base/jansson_util.h"

#include "base/bounded_read.h"
#include "base/clock.h"
#include "base/file.h"

/* Large enough for the plan or manifest of a run with the maximum shard count. */
constexpr size_t MAX_FILE_SIZE = 64 * MIB;
constexpr size_t MAX_VALUE_COUNT = 1'000'000;

/* Jansson allocates up to 250 bytes for a value of three bytes of text. */
bool jansson_check_value_count(Bytes text, const char *name, GError **error) {
    size_t value_count = 0;
    bool is_in_string = false;
    for (size_t offset = 0; offset < text.size; offset++) {
        /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): `text.size` is the bound */
        char c = text.data[offset];
        is_in_string ^= c == '"';
        offset += c == '\\';
        value_count += !is_in_string && (c == ',' || c == '[' || c == '{');
    }
    if (value_count > MAX_VALUE_COUNT)
        return fail_with_code(error, ERROR_TOO_LARGE, "%s has more than %zu JSON values", name,
                              MAX_VALUE_COUNT);
    return true;
}

json_t *jansson_read_file(const char *path, GError **error) {
    g_auto(Buffer) content = {};
    if (!file_read_bounded(path, MAX_FILE_SIZE, &content, error) ||
        !jansson_check_value_count(buffer_get_bytes(&content), path, error))
        return nullptr;
    json_error_t parse_error;
    json_t *value = json_loadb(buffer_get_string(&content), content.size, 0, &parse_error);
    if (!value)
        error_set(error, ERROR_CORRUPT, "%s:%d: invalid JSON: %s", path, parse_error.line, parse_error.text);
    return value;
}

bool jansson_read_optional_file(const char *path, json_t **value, GError **error) {
    *value = nullptr;
    bool exists;
    if (!file_check_exists(path, &exists, error))
        return false;
    if (!exists)
        return true;
    g_autoptr(GError) read_error = nullptr;
    *value = jansson_read_file(path, &read_error);
    if (*value || error_has_code(read_error, ERROR_NOT_FOUND) || error_has_code(read_error, ERROR_CORRUPT) ||
        error_has_code(read_error, ERROR_TOO_LARGE))
        return true;
    return fail_with_cause(error, &read_error);
}

bool jansson_write_file(const char *path, const json_t *value, GError **error) {
    g_autofree char *text = json_dumps(value, JSON_INDENT(2));
    if (!text)
        return fail_with_code(error, ERROR_FAILED, "cannot write %s: the JSON value contains invalid UTF-8",
                              path);
    g_autofree char *line = g_strconcat(text, "\n", nullptr);
    if (strlen(line) > MAX_FILE_SIZE)
        return fail_with_code(error, ERROR_TOO_LARGE,
                              "cannot write %s: the file would be larger than the limit of %zu MiB", path,
                              MAX_FILE_SIZE / MIB);
    return file_replace(path, bytes_from_string(line), error);
}

json_t *jansson_new_string(const char *text) {
    g_autofree char *valid_text = text ? g_utf8_make_valid(text, -1) : nullptr;
    return valid_text ? json_string(valid_text) : json_null();
}

json_t *jansson_new_time(int64_t time) {
    g_autofree char *text = time ? clock_format_time(time) : nullptr;
    return jansson_new_string(text);
}

json_t *jansson_new_seconds(int64_t duration) {
    return json_real(clock_to_seconds(duration / MILLISECOND * MILLISECOND));
}
