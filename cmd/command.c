#include "cmd/command.h"

#include <stdio.h>

#include "base/directory.h"
#include "export/service/pause_marker.h"

GPtrArray *command_get_datasets(const Invocation *invocation, GError **error) {
    g_assert(invocation->config);
    if (!invocation->argument_count)
        return g_ptr_array_ref(invocation->config->datasets);
    g_autoptr(GPtrArray) datasets = g_ptr_array_new();
    for (size_t i = 0; i < invocation->argument_count; i++) {
        const DatasetConfig *dataset =
            config_find_dataset(invocation->config, invocation->arguments[i], error);
        if (!dataset)
            return nullptr;
        if (!g_ptr_array_find(datasets, dataset, nullptr))
            g_ptr_array_add(datasets, (void *)dataset);
    }
    return g_steal_pointer(&datasets);
}

Catalog *command_connect_and_bind(const Invocation *invocation, const DatasetConfig *dataset,
                                  Connection **connection, GError **error) {
    *connection = connection_open(&invocation->config->source, invocation->cancel, error);
    return *connection ? catalog_bind_dataset(invocation->config, dataset, *connection, error) : nullptr;
}

bool command_parse_count(const char *option, const char *text, unsigned max_count, unsigned *count,
                         GError **error) {
    guint64 value = *count;
    if (text && !g_ascii_string_to_unsigned(text, 10, 1, max_count, &value, nullptr))
        return fail_with_code(error, ERROR_USAGE, "%s must be an integer from 1 to %u, not `%s`", option,
                              max_count, text);
    *count = (unsigned)value;
    return true;
}

void command_register_private_directories(const Config *config) {
    directory_register_private(config->data_dir);
    if (config->retention.archive)
        directory_register_private(config->retention.archive);
}

bool command_print_line(Bytes line, GError **error) {
    if (fwrite(line.data, 1, line.size, stdout) != line.size || putchar('\n') == EOF)
        return fail_errno(error, "cannot write the output");
    return true;
}

bool command_flush_output(GError **error) {
    if (fflush(stdout) != 0)
        return fail_errno(error, "cannot write the output");
    return true;
}

bool command_check_may_publish(const Config *config, GError **error) {
    if (config->feed.standby)
        return fail_with_code(
            error, ERROR_FAILED,
            "this host is a standby (feed.standby), and publishes only under `serve`, after POST "
            "/feed/resume");
    return pause_marker_check_absent(config, error);
}
