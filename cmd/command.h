/* The command interface. Each command is defined in its own file and listed in table.c. */
#pragma once

#include "base/buffer.h"
#include "base/cancel.h"
#include "config/config.h"
#include "export/document/bind/catalog.h"

typedef struct {
    char **arguments; /* the positional arguments */
    size_t argument_count;
    const char *config_path; /* null for the default */
    Config *config;          /* null if the command sets skips_config_load */
    CancelToken *cancel;     /* requested on SIGINT and SIGTERM */
} Invocation;

typedef struct {
    const char *name, *usage, *summary, *examples;
    const GOptionEntry *options; /* may be null */
    /* May be null. Rewrites option syntax that GLib cannot parse; the caller frees the result. */
    char *(*normalize_argument)(const char *argument);
    size_t min_argument_count, max_argument_count;
    bool skips_config_load;
    bool (*run)(const Invocation *invocation, GError **error);
} Command;

constexpr size_t UNLIMITED_ARGUMENTS = SIZE_MAX;

extern const Command check_command, init_command, clean_command, serve_command, export_command, feed_command,
    resend_command, schema_command, show_command, explain_command, tail_command, index_command,
    verify_command, pull_command, push_command, plan_command, work_command, commit_command;

/* Returns the DatasetConfigs that the arguments name, without duplicates, or all of them if there are no
 * arguments. The caller unrefs the array. */
GPtrArray *command_get_datasets(const Invocation *invocation, GError **error);

/* Opens `*connection` to the source, and binds `dataset` on it. The caller frees both, also after a failure.
 */
Catalog *command_connect_and_bind(const Invocation *invocation, const DatasetConfig *dataset,
                                  Connection **connection, GError **error);

/* Parses `text`, the value of `option`, as an integer from 1 to `max_count`. Leaves `*count` unchanged if
 * `text` is null. Fails with ERROR_USAGE. */
[[nodiscard]] bool command_parse_count(const char *option, const char *text, unsigned max_count,
                                       unsigned *count, GError **error);

/* Passes data_dir and retention.archive to directory_register_private. Call after loading `config`. */
void command_register_private_directories(const Config *config);

/* Writes `line` and a newline to standard output. */
[[nodiscard]] bool command_print_line(Bytes line, GError **error);
[[nodiscard]] bool command_flush_output(GError **error);

/* Fails if feed.standby is set or the feed is paused. Called by the commands that publish. */
[[nodiscard]] bool command_check_may_publish(const Config *config, GError **error);
