#include "export/setup/init/init.h"

#include "base/clock.h"
#include "base/log.h"
#include "config/option_file.h"
#include "export/setup/init/config_generator.h"
#include "export/setup/init/yaml_quote.h"

#define HOME_OPTION_FILE ".my.cnf"

static void write_setting(Arena *arena, Buffer *out, const char *name, const char *value) {
    if (value)
        buffer_printf(out, "  %s: %s\n", name, quote_yaml_scalar(arena, value));
}

static const char *make_absolute_path(Arena *arena, const char *path) {
    return path ? arena_adopt(arena, g_canonicalize_filename(path, nullptr), g_free) : nullptr;
}

static void write_source(Arena *arena, const SourceConfig *source, const char *password_file, Buffer *out) {
    static const char *const tls_names[] = {nullptr, "verify", "verify-ca", "encrypt", "off"};
    buffer_printf(out,
                  "# Generated from the keys of %s by `rowfold init`. Next: `rowfold check`, then `rowfold "
                  "export`.\nsource:\n",
                  quote_yaml_scalar(arena, source->database));
    write_setting(arena, out, "host", source->host);
    if (source->port)
        buffer_printf(out, "  port: %d\n", (int)source->port);
    write_setting(arena, out, "socket", make_absolute_path(arena, source->socket));
    write_setting(arena, out, "user", source->user);
    if (password_file)
        buffer_printf(out, "  defaults_file: %s  # holds the password\n",
                      quote_yaml_scalar(arena, password_file));
    else if (source->password && *source->password)
        buffer_printf(out, "  password: ${MYSQL_PWD}  # from the environment\n");
    write_setting(arena, out, "database", source->database);
    write_setting(arena, out, "tls", tls_names[source->tls]);
    write_setting(arena, out, "tls_ca", make_absolute_path(arena, source->tls_ca));
    write_setting(arena, out, "tls_cert", make_absolute_path(arena, source->tls_cert));
    write_setting(arena, out, "tls_key", make_absolute_path(arena, source->tls_key));
    buffer_printf(out, "\ndata_dir: data\n\n# Without this, the feed goes to files.\n# kafka: "
                       "{bootstrap.servers: \"localhost:9092\"}\n");
}

/* Fills `source` from the option file and MYSQL_PWD. Sets `*password_file` if the password was read from the
 * file. */
static bool apply_source_defaults(Arena *arena, const InitRequest *request, SourceConfig *source,
                                  const char **password_file, GError **error) {
    g_autofree char *home_file = g_build_filename(g_get_home_dir(), HOME_OPTION_FILE, nullptr);
    g_autoptr(GError) local_error = nullptr;
    if (!request->no_defaults &&
        !option_file_read(arena, request->defaults_file ? request->defaults_file : home_file, source,
                          &local_error) &&
        (request->defaults_file || !error_has_code(local_error, ERROR_NOT_FOUND)))
        return fail_with_code(error, ERROR_USAGE, "%s", error_get_message(local_error));
    if (source->password && !request->source.password)
        *password_file = request->defaults_file ? make_absolute_path(arena, request->defaults_file)
                                                : "~/" HOME_OPTION_FILE;
    if (!source->password)
        source->password = g_getenv("MYSQL_PWD");
    if (source->host && !g_str_equal(source->host, "localhost"))
        source->socket = nullptr;
    if (source->tls == TLS_VERIFY_CA && !source->tls_ca)
        return fail_with_code(error, ERROR_USAGE, "--ssl-mode=VERIFY_CA needs --ssl-ca");
    if (source->tls_key && !source->tls_cert)
        return fail_with_code(error, ERROR_USAGE, "--ssl-key needs --ssl-cert");
    source->timeout = MINUTE;
    return true;
}

bool init_generate_config(const InitRequest *request, CancelToken *cancel, Buffer *out, GError **error) {
    g_assert(request->source.database);
    g_autoptr(Arena) arena = arena_new();
    SourceConfig source = request->source;
    const char *password_file = nullptr;
    if (!apply_source_defaults(arena, request, &source, &password_file, error))
        return false;
    g_autoptr(Connection) connection = connection_open(&source, cancel, error);
    if (!connection)
        return false;
    g_autoptr(SchemaGraph) graph = schema_graph_load(connection, source.database, error);
    if (!graph)
        return false;
    write_source(arena, &source, password_file, out);
    if (!config_generator_write_definitions(graph, request->tables, request->table_count, out, error))
        return false;
    const char *command_line_password = request->source.password;
    if (command_line_password && *command_line_password &&
        g_strcmp0(command_line_password, g_getenv("MYSQL_PWD")) != 0)
        log_info("the password is not in the configuration; set MYSQL_PWD to it before the next command");
    return true;
}
