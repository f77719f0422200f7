/* Runs an export, or a step of a cluster run, again after a schema change has ended its snapshot. */
#pragma once

#include "export/document/bind/bound_types.h"
#include "sched/progress.h"

/* `initial_catalog` is for scan_open. ERROR_SCHEMA_CHANGED requests another attempt. */
typedef bool (*ExportAttempt)(void *context, const Catalog *initial_catalog, GError **error);

typedef struct {
    const Config *config;
    const GPtrArray *datasets; /* DatasetConfig */
    bool keeps_parts;          /* an attempt continues with the parts that earlier ones finished */
    ExportAttempt attempt;
    void *context;
    Progress *progress;
    CancelToken *cancel;
} RestartableExport;

/* Before each attempt, waits until the tables are not being altered, and binds the datasets. Fails after
 * source.max_export_restarts restarts; with `keeps_parts`, a finished part resets that count. */
[[nodiscard]] bool restarts_run_export(const RestartableExport *export, GError **error);
