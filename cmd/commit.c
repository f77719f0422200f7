#include "base/file.h"
#include "cmd/export_invocation.h"
#include "export/consumer/push/deliveries.h"
#include "export/full/cluster.h"

static bool run_commit_command(const Invocation *invocation, GError **error) {
    if (!file_check_local_path("RUN_DIR", invocation->arguments[0], error))
        return false;
    ExportInvocation export;
    export_invocation_init(&export, invocation, "commit", nullptr);
    g_autofree char *run_directory = cluster_commit(&export.request, invocation->arguments[0], error);
    if (!run_directory)
        return false;
    g_autofree char *dataset_directory = g_path_get_dirname(run_directory);
    g_autofree char *dataset_name = g_path_get_basename(dataset_directory);
    const DatasetConfig *dataset = config_find_dataset(invocation->config, dataset_name, error);
    if (!dataset)
        return false;
    g_autoptr(GPtrArray) datasets = g_ptr_array_new();
    g_ptr_array_add(datasets, (void *)dataset);
    deliveries_push_datasets(invocation->config, datasets, invocation->cancel);
    return command_print_line(bytes_from_string(run_directory), error);
}

const Command commit_command = {
    .name = "commit",
    .usage = "RUN_DIR",
    .summary = "Check and publish the parts that `work` wrote, and print the run's path",
    .examples = "  rowfold commit \"$run\"",
    .min_argument_count = 1,
    .max_argument_count = 1,
    .run = run_commit_command,
};
