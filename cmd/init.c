#include "export/setup/init/init.h"

#include <unistd.h>

#include "base/file.h"
#include "cmd/command.h"
#include "config/option_file.h"

static InitRequest request;
static char *defaults_file;
static gboolean no_defaults, ask_password;

/* Owns the strings in `request.source`. Never freed. */
static GStringChunk *option_values;

/* Returns the long name of the mysql client's short option `letter`, or null. */
static const char *get_long_option_name(char letter) {
    static const char letters[] = "hPSup";
    static const char *const names[] = {"host", "port", "socket", "user", "password"};
    const char *match = letter ? strchr(letters, letter) : nullptr;
    return match ? names[match - letters] : nullptr;
}

static gboolean apply_client_option(const char *option, const char *value, void *, GError **error) {
    const char *name = option[1] == '-' ? option + 2 : get_long_option_name(option[1]);
    if (!option_values)
        option_values = g_string_chunk_new(256);
    const char *stored_value = value ? g_string_chunk_insert(option_values, value) : nullptr;
    /* The message omits the value, which may be a password. */
    if (!option_file_apply(&request.source, name, stored_value))
        return fail_with_code(error, ERROR_USAGE, "invalid value for %s; see `rowfold init --help`", option);
    return true;
}

/* Accepts the mysql client's syntax: -uNAME, and -p or --password without a value to prompt for it. */
static char *normalize_client_argument(const char *argument) {
    if (g_str_equal(argument, "-p") || g_str_equal(argument, "--password"))
        return g_strdup("--ask-password");
    const char *name = argument[0] == '-' ? get_long_option_name(argument[1]) : nullptr;
    return name && argument[2] ? g_strdup_printf("--%s=%s", name, argument + 2) : g_strdup(argument);
}

static bool run_init_command(const Invocation *invocation, GError **error) {
    if (!file_check_local_path("--socket", request.source.socket, error) ||
        !file_check_local_path("--ssl-ca", request.source.tls_ca, error))
        return false;
    request.source.database = invocation->arguments[0];
    request.tables = invocation->arguments + 1;
    request.table_count = invocation->argument_count - 1;
    request.defaults_file = defaults_file;
    request.no_defaults = no_defaults;
    if (ask_password)
        request.source.password = getpass("Password: ");
    g_auto(Buffer) config_text = {};
    if (!init_generate_config(&request, invocation->cancel, &config_text, error))
        return false;
    return command_print_line(bytes_trim(buffer_get_bytes(&config_text)), error);
}

#define CLIENT_OPTION(name, letter, flags, help, value)                                                      \
    {name, letter, flags, G_OPTION_ARG_CALLBACK, (void *)apply_client_option, help, value}

const Command init_command = {
    .name = "init",
    .usage = "DATABASE [TABLE...]",
    .summary = "Print a working configuration, generated from a database's keys",
    .examples = "  rowfold init -h db1 -u reader -p shop > rowfold.yaml\n  rowfold init sakila film customer "
                "> rowfold.yaml",
    .options =
        (const GOptionEntry[]){
            CLIENT_OPTION("host", 'h', 0, "The server's name or address", "HOST"),
            CLIENT_OPTION("port", 'P', 0, "The server's TCP port", "PORT"),
            CLIENT_OPTION("socket", 'S', G_OPTION_FLAG_FILENAME, "The server's Unix socket", "PATH"),
            CLIENT_OPTION("user", 'u', 0, "The account", "USER"),
            CLIENT_OPTION("password", 0, G_OPTION_FLAG_FILENAME,
                          "The account's password; MYSQL_PWD and ~/.my.cnf are safer", "PASSWORD"),
            {"ask-password", 'p', 0, G_OPTION_ARG_NONE, &ask_password, "Prompt for the password", nullptr},
            CLIENT_OPTION("ssl-ca", 0, G_OPTION_FLAG_FILENAME, "The certificates to trust", "FILE"),
            CLIENT_OPTION("ssl-cert", 0, G_OPTION_FLAG_FILENAME, "A client certificate", "FILE"),
            CLIENT_OPTION("ssl-key", 0, G_OPTION_FLAG_FILENAME, "The client certificate's private key",
                          "FILE"),
            CLIENT_OPTION("ssl-mode", 0, 0, "DISABLED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY", "MODE"),
            CLIENT_OPTION("ssl", 0, G_OPTION_FLAG_NO_ARG, "Use TLS, even for a local server", nullptr),
            CLIENT_OPTION("skip-ssl", 0, G_OPTION_FLAG_NO_ARG, "Disable TLS", nullptr),
            {"defaults-file", 0, 0, G_OPTION_ARG_FILENAME, &defaults_file,
             "Read this option file, not ~/.my.cnf", "FILE"},
            {"no-defaults", 0, 0, G_OPTION_ARG_NONE, &no_defaults, "Read no option file", nullptr},
            {},
        },
    .normalize_argument = normalize_client_argument,
    .min_argument_count = 1,
    .max_argument_count = UNLIMITED_ARGUMENTS,
    .skips_config_load = true,
    .run = run_init_command,
};
