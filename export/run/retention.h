/* Removes or archives expired runs. Never modifies the newest run, or files that no manifest lists. */
#pragma once

#include "export/run/runs.h"

/* Applies `config->retention` to the runs in `directory`, as of `now`. A run that a destination lacks is kept
 * for MAX_UNDELIVERED_AGE, unless the disk needs the space. With `dry_run` it only logs. */
[[nodiscard]] bool retention_apply(const char *directory, const Config *config, int64_t now, bool dry_run,
                                   GError **error);

/* Renames the run to a hidden name, then removes the files that its manifest lists. */
[[nodiscard]] bool retention_remove_run(const char *directory, const char *name, GError **error);

/* Completes the removals that a crash interrupted. */
[[nodiscard]] bool retention_finish_removals(const char *directory, GError **error);
