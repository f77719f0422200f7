#include "base/clock.h"
#include "cmd/command.h"
#include "export/service/cleanup.h"

static gboolean dry_run;

static bool run_clean_command(const Invocation *invocation, GError **error) {
    return cleanup_run(invocation->config, clock_get_realtime(), dry_run, error);
}

const Command clean_command = {
    .name = "clean",
    .usage = "",
    .summary = "Apply retention to runs, feed files and refs",
    .examples = "  rowfold clean --dry-run",
    .options =
        (const GOptionEntry[]){
            {"dry-run", 0, 0, G_OPTION_ARG_NONE, &dry_run, "Log what would be removed, and remove nothing",
             nullptr},
            {},
        },
    .run = run_clean_command,
};
