/* Downloads the newest run of any source into a directory, and runs a command on it. */
#pragma once

#include <stdint.h>

#include "base/cancel.h"

typedef struct {
    const char *dataset;
    const char *const *source_addresses; /* URLs and directories; list order breaks ties in snapshot time */
    const char *output_directory;
    const char *token, *ca_path; /* each may be null */
    const char *date;            /* "today", YYYY-MM-DD, or null for any */
    const char *command;         /* may be null */
    unsigned keep_count;         /* 0 keeps all */
    unsigned connection_count;
    CancelToken *cancel;
    bool (*report_run)(const char *run_directory, GError **error);
} PullRequest;

/* Calls `report_run` even if the run was already present. */
[[nodiscard]] bool pull_once(const PullRequest *request, GError **error);

/* Polls every `interval` microseconds and calls `report_run` for each new run. Logs failures and retries.
 * Returns true when cancelled, and fails only with ERROR_USAGE. */
[[nodiscard]] bool pull_watch(const PullRequest *request, int64_t interval, GError **error);
