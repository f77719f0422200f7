#include <locale.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/allocator.h"
#include "base/file.h"
#include "base/log.h"
#include "base/suggest.h"
#include "cmd/arguments.h"
#include "cmd/signals.h"
#include "cmd/table.h"

constexpr int EXIT_USAGE = 2;

static void print_overview(FILE *stream) {
    fputs("rowfold folds MySQL rows into nested JSON documents.\n\nUsage: rowfold COMMAND [-c FILE] "
          "[OPTION...]\n\n",
          stream);
    for (size_t i = 0; commands[i]; i++)
        fprintf(stream, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`rowfold COMMAND --help` shows a command's options and examples.\n", stream);
}

static const Command *find_command(const char *name, GError **error) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (size_t i = 0; commands[i]; i++) {
        if (g_str_equal(commands[i]->name, name))
            return commands[i];
        g_ptr_array_add(names, (void *)commands[i]->name);
    }
    g_autofree char *suggestion = suggest_name(name, names);
    error_set(error, ERROR_USAGE, "there is no command `%s`%s", name, suggestion);
    return nullptr;
}

/* Returns the index of the command name in `argv`; common options may precede it. */
static int find_command_index(int argc, char **argv) {
    static const char *const value_options[] = {"-c", "--config", "--log-format", "--log-level", nullptr};
    int index = 1;
    while (index < argc && argv[index][0] == '-')
        index += g_strv_contains(value_options, argv[index]) ? 2 : 1;
    return index;
}

/* Checks each option whose value the help describes as FILE or DIR. `options` may be null. */
static bool check_path_options(const GOptionEntry *options, GError **error) {
    for (const GOptionEntry *option = options; option && option->long_name; option++) {
        if (option->arg != G_OPTION_ARG_FILENAME ||
            !g_strv_contains((const char *const[]){"FILE", "DIR", nullptr}, option->arg_description))
            continue;
        g_autofree char *name = g_strconcat("--", option->long_name, nullptr);
        if (!file_check_local_path(name, *(char **)option->arg_data, error))
            return false;
    }
    return true;
}

static bool parse_options(const Command *command, int *argc, char ***argv, GError **error) {
    g_autofree char *program = g_strconcat("rowfold ", command->name, nullptr);
    g_autofree char *examples = g_strconcat("Examples:\n", command->examples, "\n", nullptr);
    g_set_prgname(program);
    g_autoptr(GOptionContext) context = g_option_context_new(command->usage);
    g_option_context_set_summary(context, command->summary);
    g_option_context_set_description(context, examples);
    g_option_context_add_main_entries(context, common_options, nullptr);
    if (command->options)
        g_option_context_add_main_entries(context, command->options, nullptr);
    g_autoptr(GError) local_error = nullptr;
    if (!g_option_context_parse(context, argc, argv, &local_error))
        return fail_with_code(error, ERROR_USAGE,
                              "%s; see `%s --help`, and put `--` before keys that start with `-`",
                              local_error->message, program);
    return check_path_options(common_options, error) && check_path_options(command->options, error);
}

static bool configure_logging(GError **error) {
    const char *log_format = common_settings.log_format;
    if (log_format && !g_str_equal(log_format, "text") && !g_str_equal(log_format, "json"))
        return fail_with_code(error, ERROR_USAGE, "--log-format must be text or json, not `%s`", log_format);
    LogLevel log_level = LOG_INFO;
    if (common_settings.log_level && !log_parse_level(common_settings.log_level, &log_level))
        return fail_with_code(error, ERROR_USAGE,
                              "--log-level must be debug, info, warning or error, not `%s`",
                              common_settings.log_level);
    log_set_level(log_level);
    log_use_json(g_strcmp0(log_format, "json") == 0);
    return true;
}

/* Returns the arguments after the command name, without the first `--`. */
static GPtrArray *collect_positional_arguments(int argc, char **argv) {
    GPtrArray *arguments = g_ptr_array_new();
    bool is_after_separator = false;
    for (int i = 2; i < argc; i++) {
        if (!is_after_separator && g_str_equal(argv[i], "--"))
            is_after_separator = true;
        else
            g_ptr_array_add(arguments, argv[i]);
    }
    return arguments;
}

static bool run_command(int argc, char **argv, int command_index, GError **error) {
    const Command *command = find_command(argv[command_index], error);
    if (!command)
        return false;
    g_autoptr(GPtrArray) normalized_arguments = g_ptr_array_new_with_free_func(g_free);
    for (int i = command_index + 1; command->normalize_argument && i < argc && !g_str_equal(argv[i], "--");
         i++) {
        argv[i] = command->normalize_argument(argv[i]);
        g_ptr_array_add(normalized_arguments, argv[i]);
    }
    if (!parse_options(command, &argc, &argv, error) || !configure_logging(error))
        return false;
    g_autoptr(GPtrArray) arguments = collect_positional_arguments(argc, argv);
    if (arguments->len < command->min_argument_count || arguments->len > command->max_argument_count)
        return fail_with_code(error, ERROR_USAGE, "usage: rowfold %s %s", command->name, command->usage);

    g_autoptr(Config) config = nullptr;
    if (!command->skips_config_load) {
        config = config_load(common_settings.config_path, error);
        if (!config)
            return false;
        log_debug("loaded the configuration %s (%u datasets)", config->path, config->datasets->len);
        command_register_private_directories(config);
    }
    Invocation invocation = {.arguments = (char **)arguments->pdata,
                             .argument_count = arguments->len,
                             .config_path = common_settings.config_path,
                             .config = config,
                             .cancel = signals_start()};
    if (!command->run(&invocation, error))
        return false;
    return command_flush_output(error);
}

static void raise_open_file_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int main(int argc, char **process_arguments) {
    g_auto(GStrv) arguments = arguments_copy_and_redact(process_arguments);
    /* Option parsing removes and replaces elements, so `argv` is a shallow copy of `arguments`. */
    g_autofree char **argv = g_memdup2(arguments, ((size_t)argc + 1) * sizeof *arguments);
    allocator_tune();
    raise_open_file_limit();
    /* A Kafka client that closes on a detached thread may still use TLS during exit. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
    /* Arguments are UTF-8 regardless of the environment. Numbers keep the C locale. */
    setlocale(LC_CTYPE, "C.UTF-8");
    int command_index = find_command_index(argc, argv);
    if (command_index >= argc || g_str_equal(argv[command_index], "help")) {
        if (argc == 2 && g_str_equal(argv[1], "--version"))
            return puts("rowfold " ROWFOLD_VERSION) < 0;
        bool is_help_requested =
            argc > 1 && g_strv_contains((const char *const[]){"--help", "-h", "help", nullptr}, argv[1]);
        print_overview(is_help_requested ? stdout : stderr);
        return is_help_requested ? EXIT_SUCCESS : EXIT_USAGE;
    }
    g_autoptr(GError) error = nullptr;
    if (run_command(argc, argv, command_index, &error))
        return EXIT_SUCCESS;
    log_error("%s", error->message);
    return error_has_code(error, ERROR_USAGE) ? EXIT_USAGE : EXIT_FAILURE;
}
