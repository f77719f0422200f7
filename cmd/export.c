#include "cmd/export_invocation.h"
#include "config/units.h"
#include "export/consumer/push/deliveries.h"

static gboolean resume;
static char *progress_interval;

static bool run_export_command(const Invocation *invocation, GError **error) {
    g_autoptr(GPtrArray) datasets = command_get_datasets(invocation, error);
    if (!datasets)
        return false;
    ExportInvocation export;
    export_invocation_init(&export, invocation, "export", datasets);
    export.request.resume = resume;
    if (progress_interval && !units_parse_duration(progress_interval, &export.progress.interval, error))
        return false;
    if (!export_run(&export.request, error))
        return false;
    deliveries_push_datasets(invocation->config, datasets, invocation->cancel);
    return true;
}

const Command export_command = {
    .name = "export",
    .usage = "[DATASET...]",
    .summary = "Write a full export of the datasets, all from one snapshot",
    .examples = "  rowfold export\n  rowfold export video --resume",
    .options =
        (const GOptionEntry[]){
            {"resume", 0, 0, G_OPTION_ARG_NONE, &resume, "Resume an unfinished run, if there is one",
             nullptr},
            {"progress-interval", 0, 0, G_OPTION_ARG_STRING, &progress_interval,
             "How often to report progress (10s)", "DURATION"},
            {},
        },
    .max_argument_count = UNLIMITED_ARGUMENTS,
    .run = run_export_command,
};
