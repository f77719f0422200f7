#include "config/storage_url.h"

#include <string.h>

#include "base/file.h"

#define EXPECTED_FORMS "a path, s3://BUCKET/PREFIX, webhdfs://HOST:PORT/PATH or swebhdfs://HOST:PORT/PATH"

typedef struct {
    const char *prefix;
    StorageScheme scheme;
    unsigned default_port;
} SchemeSyntax;

static const SchemeSyntax SCHEMES[] = {
    {"s3://", STORAGE_S3, 0},
    {"webhdfs://", STORAGE_WEBHDFS, 9870},
    {"swebhdfs://", STORAGE_SWEBHDFS, 9871},
};

static const char *parse_bucket(Arena *arena, const char *text, GError **error) {
    if (g_regex_match_simple("^[A-Za-z0-9][A-Za-z0-9._-]*\\z", text, 0, 0))
        return arena_strdup(arena, text);
    error_set(error, ERROR_USAGE,
              "the bucket name must consist of letters, digits and ._-; set a server in AWS_ENDPOINT_URL");
    return nullptr;
}

static const char *parse_name_node(Arena *arena, const char *text, unsigned default_port, GError **error) {
    g_auto(GStrv) groups =
        g_regex_split_simple("^([A-Za-z0-9][A-Za-z0-9._-]*|\\[[0-9A-Fa-f:.]+\\])(?::(\\d+))?\\z", text, 0, 0);
    guint64 port = default_port;
    bool has_host = g_strv_length(groups) > 2;
    if (has_host && (!*groups[2] || g_ascii_string_to_unsigned(groups[2], 10, 1, 65535, &port, nullptr)))
        return arena_printf(arena, "%s:%u", groups[1], (unsigned)port);
    error_set(error, ERROR_USAGE, "a name node must be HOST or HOST:PORT, with a port from 1 to 65535");
    return nullptr;
}

static bool parse_authorities(Arena *arena, const char *text, const SchemeSyntax *syntax, StorageUrl *url,
                              GError **error) {
    bool is_s3 = syntax->scheme == STORAGE_S3;
    g_auto(GStrv) items = g_strsplit(text, ",", is_s3 ? 1 : -1);
    if (!*items)
        return fail_with_code(error, ERROR_USAGE, "the URL has no %s", is_s3 ? "bucket" : "name node");
    const char **authorities = arena_alloc(arena, const char *, g_strv_length(items) + 1);
    for (size_t i = 0; items[i]; i++) {
        authorities[i] = is_s3 ? parse_bucket(arena, items[i], error)
                               : parse_name_node(arena, items[i], syntax->default_port, error);
        if (!authorities[i])
            return false;
    }
    url->authorities = authorities;
    return true;
}

static bool parse_remote_path(Arena *arena, const char *text, StorageUrl *url, GError **error) {
    g_auto(GStrv) segments = g_strsplit(text, "/", -1);
    g_autoptr(GString) path = g_string_new("");
    for (char **segment = segments; *segment; segment++) {
        if (g_str_equal(*segment, ".") || g_str_equal(*segment, ".."))
            return fail_with_code(error, ERROR_USAGE, "the URL's path must have no `%s` segment", *segment);
        if (**segment)
            g_string_append_printf(path, "/%s", *segment);
    }
    if (url->scheme != STORAGE_S3 && strchr(path->str, ':'))
        return fail_with_code(error, ERROR_USAGE, "an HDFS path cannot contain `:`");
    url->path = arena_strdup(arena, path->str);
    return true;
}

static bool parse_remote_url(Arena *arena, const char *text, const SchemeSyntax *syntax, StorageUrl *url,
                             GError **error) {
    if (!g_utf8_validate(text, -1, nullptr))
        return fail_with_code(error, ERROR_USAGE, "the URL is not valid UTF-8");
    /* A secret key may contain a slash, so `@` is rejected in the path too. */
    if (strpbrk(text, "@?#"))
        return fail_with_code(error, ERROR_USAGE,
                              "the URL must not contain `@`, `?` or `#`; credentials are read from the "
                              "environment");
    url->scheme = syntax->scheme;
    g_autofree char *authority_list = g_strndup(text, strcspn(text, "/"));
    if (!parse_authorities(arena, authority_list, syntax, url, error))
        return false;
    if (!parse_remote_path(arena, text + strlen(authority_list), url, error))
        return false;
    g_autofree char *normalized_list = g_strjoinv(",", (char **)url->authorities);
    url->text = arena_printf(arena, "%s%s%s", syntax->prefix, normalized_list, url->path);
    return true;
}

bool storage_url_parse(Arena *arena, const char *text, const char *base_directory, StorageUrl *url,
                       GError **error) {
    *url = (StorageUrl){};
    for (const SchemeSyntax *syntax = SCHEMES; syntax < SCHEMES + G_N_ELEMENTS(SCHEMES); syntax++)
        if (g_ascii_strncasecmp(text, syntax->prefix, strlen(syntax->prefix)) == 0)
            return parse_remote_url(arena, text + strlen(syntax->prefix), syntax, url, error);
    if (!*text)
        return fail_with_code(error, ERROR_USAGE, "the destination is empty, expected " EXPECTED_FORMS);
    if (!file_check_local_path("", text, nullptr))
        return fail_with_code(error, ERROR_USAGE, "`%.*s:` is an unknown scheme, expected " EXPECTED_FORMS,
                              (int)strcspn(text, ":"), text);
    if (g_regex_match_simple("^[A-Za-z0-9._,-]+:\\d+([/,]|\\z)", text, G_REGEX_RAW, 0))
        return fail_with_code(error, ERROR_USAGE,
                              "the destination has a port but no scheme; start it with webhdfs://, or with "
                              "./ for a directory");
    char *path = g_str_has_prefix(text, "~/") ? g_canonicalize_filename(text + 2, g_get_home_dir())
                                              : g_canonicalize_filename(text, base_directory);
    url->text = arena_adopt(arena, path, g_free);
    url->path = g_str_equal(path, "/") ? "" : path;
    return true;
}
