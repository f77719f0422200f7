#include "config/option_file.h"

#include "base/bounded_read.h"

static const char *const client_groups[] = {"[client]",         "[client-server]", "[client-mariadb]",
                                            "[mariadb-client]", "[mysql]",         nullptr};

/* An unknown `mode` selects the strictest, TLS_VERIFY. */
static TlsMode parse_ssl_mode(const char *mode) {
    if (g_ascii_strcasecmp(mode, "disabled") == 0)
        return TLS_OFF;
    if (g_ascii_strcasecmp(mode, "required") == 0)
        return TLS_ENCRYPT;
    return g_ascii_strcasecmp(mode, "verify_ca") == 0 ? TLS_VERIFY_CA : TLS_VERIFY;
}

static bool apply_tls_option(SourceConfig *source, const char *name, const char *value) {
    bool is_enabled = !value || !(g_str_equal(value, "0") || g_ascii_strcasecmp(value, "off") == 0 ||
                                  g_ascii_strcasecmp(value, "false") == 0);
    if (g_str_equal(name, "skip-ssl") || g_str_equal(name, "disable-ssl") ||
        (g_str_equal(name, "ssl") && !is_enabled))
        source->tls = TLS_OFF;
    else if (g_str_equal(name, "ssl"))
        source->tls = source->tls == TLS_ENCRYPT || source->tls == TLS_VERIFY_CA ? source->tls : TLS_VERIFY;
    else if (g_str_equal(name, "ssl-verify-server-cert"))
        source->tls = is_enabled ? TLS_VERIFY : TLS_ENCRYPT;
    else if (!g_str_equal(name, "ssl-mode") || !value)
        return false;
    else if (g_ascii_strcasecmp(value, "preferred") != 0) /* `preferred` allows a plaintext fallback */
        source->tls = parse_ssl_mode(value);
    return true;
}

bool option_file_apply(SourceConfig *source, const char *name, const char *value) {
    const struct {
        const char *name, **target;
    } string_options[] = {{"host", &source->host},         {"socket", &source->socket},
                          {"user", &source->user},         {"password", &source->password},
                          {"database", &source->database}, {"ssl-ca", &source->tls_ca},
                          {"ssl-cert", &source->tls_cert}, {"ssl-key", &source->tls_key}};
    for (size_t i = 0; value && i < G_N_ELEMENTS(string_options); i++)
        if (g_str_equal(name, string_options[i].name)) {
            *string_options[i].target = value;
            return true;
        }
    if (g_str_equal(name, "port"))
        return value && g_ascii_string_to_signed(value, 10, 1, UINT16_MAX, &source->port, nullptr);
    return apply_tls_option(source, name, value);
}

/* As in the client, a `#` between quotes starts no comment. */
static void strip_comment(char *line) {
    char quote = '\0';
    for (; *line && (quote || *line != '#'); line++) {
        if (quote && *line == '\\' && line[1])
            line++;
        else if (*line == quote)
            quote = '\0';
        else if (!quote && (*line == '"' || *line == '\''))
            quote = *line;
    }
    *line = '\0';
}

/* Returns `text` without its quotes, and with the mysql client's escape sequences decoded. */
static const char *unquote_value(Arena *arena, const char *text) {
    static const char escape_letters[] = "btnrs\\'\"", unescaped_characters[] = "\b\t\n\r \\'\"";
    Bytes raw = bytes_trim(bytes_from_string(text));
    if (raw.size > 1 && (raw.data[0] == '"' || raw.data[0] == '\'') && raw.data[raw.size - 1] == raw.data[0])
        raw = (Bytes){raw.data + 1, raw.size - 2};
    g_auto(Buffer) value = {};
    for (size_t i = 0; i < raw.size; i++) {
        const char *letter =
            raw.data[i] == '\\' && i + 1 < raw.size ? strchr(escape_letters, raw.data[i + 1]) : nullptr;
        buffer_append_char(&value,
                           (char)(letter ? unescaped_characters[letter - escape_letters] : raw.data[i]));
        i += letter != nullptr;
    }
    return arena_strdup(arena, buffer_get_string(&value));
}

static void apply_defaults(SourceConfig *source, const SourceConfig *defaults) {
    /* The file's host or socket is for another server if `source` sets any part of an address. */
    if (!source->host && !source->socket && !source->port) {
        source->host = defaults->host;
        source->socket =
            defaults->host && !g_str_equal(defaults->host, "localhost") ? nullptr : defaults->socket;
    }
    source->port = source->port || source->socket ? source->port : defaults->port;
    source->user = source->user ? source->user : defaults->user;
    source->password = source->password ? source->password : defaults->password;
    source->database = source->database ? source->database : defaults->database;
    source->tls_ca = source->tls_ca ? source->tls_ca : defaults->tls_ca;
    /* The file's key is for another certificate if `source->tls_cert` is set. */
    if (!source->tls_cert) {
        source->tls_cert = defaults->tls_cert;
        source->tls_key = source->tls_key ? source->tls_key : defaults->tls_key;
    }
    /* The system's CA certificates authenticate a server only with host name verification. */
    if (!source->tls)
        source->tls = defaults->tls == TLS_VERIFY_CA && !source->tls_ca ? TLS_VERIFY : defaults->tls;
}

bool option_file_read(Arena *arena, const char *path, SourceConfig *source, GError **error) {
    g_autoptr(GError) local_error = nullptr;
    g_autofree char *content = file_read_bounded_string(path, MIB, &local_error);
    if (!content)
        return fail_with_code(error,
                              error_has_code(local_error, ERROR_NOT_FOUND) ? ERROR_NOT_FOUND : ERROR_USAGE,
                              "%s", local_error->message);
    SourceConfig file_options = {};
    bool is_client_group = false;
    g_auto(GStrv) lines = g_strsplit(content + (g_str_has_prefix(content, "\uFEFF") ? 3 : 0), "\n", -1);
    for (char **line = lines; *line; line++) {
        strip_comment(*line);
        char *equals_sign = strchr(g_strstrip(*line), '=');
        if (**line == '[') {
            is_client_group = g_strv_contains(client_groups, *line);
        } else if (is_client_group) {
            const char *value = equals_sign ? unquote_value(arena, equals_sign + 1) : nullptr;
            (*line)[strcspn(*line, "= \t")] = '\0';
            option_file_apply(&file_options, g_strdelimit(*line, "_", '-'), value);
        }
    }
    apply_defaults(source, &file_options);
    return true;
}
