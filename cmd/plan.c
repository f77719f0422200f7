#include "cmd/export_invocation.h"
#include "export/full/cluster.h"

static bool run_plan_command(const Invocation *invocation, GError **error) {
    g_autoptr(GPtrArray) datasets = command_get_datasets(invocation, error);
    if (!datasets)
        return false;
    ExportInvocation export;
    export_invocation_init(&export, invocation, "plan", datasets);
    g_autofree char *run_directory = cluster_plan(&export.request, error);
    if (!run_directory)
        return false;
    return command_print_line(bytes_from_string(run_directory), error);
}

const Command plan_command = {
    .name = "plan",
    .usage = "DATASET",
    .summary = "Plan an export for a cluster, and print the RUN_DIR for `work` and `commit`",
    .examples = "  run=$(rowfold plan video)",
    .min_argument_count = 1,
    .max_argument_count = 1,
    .run = run_plan_command,
};
