/* Runs the user's command on a pulled run. */
#pragma once

#include "base/cancel.h"

/* Runs `command` with `sh -c` and ROWFOLD_RUN_DIR, and fails unless it exits with 0. Cancellation terminates
 * its process group. The command shares a lock on `lock_path`, so if this process is killed, the next call
 * waits for the orphaned command to exit. */
[[nodiscard]] bool run_exec_command(const char *command, const char *run_directory, const char *lock_path,
                                    CancelToken *cancel, GError **error);
