#include "cmd/table.h"

/* clang-format off */
const Command *const commands[] = {
    &init_command,
    &check_command,
    &show_command,
    &schema_command,
    &explain_command,
    &export_command,
    &feed_command,
    &resend_command,
    &serve_command,
    &clean_command,
    &tail_command,
    &index_command,
    &verify_command,
    &pull_command,
    &push_command,
    &plan_command,
    &work_command,
    &commit_command,
    nullptr,
};
/* clang-format on */

CommonSettings common_settings;

const GOptionEntry common_options[] = {
    {"config", 'c', 0, G_OPTION_ARG_FILENAME, &common_settings.config_path,
     "The configuration (./rowfold.yaml, else /etc/rowfold/rowfold.yaml)", "FILE"},
    {"log-format", 0, 0, G_OPTION_ARG_STRING, &common_settings.log_format, "The log format (text)",
     "text|json"},
    {"log-level", 0, 0, G_OPTION_ARG_STRING, &common_settings.log_level,
     "The lowest severity to log (info); debug adds queries and timings", "debug|info|warning|error"},
    {},
};
