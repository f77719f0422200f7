/* Collects the parts of a shared staged run in a directory that workers do not write to. */
#pragma once

#include "export/full/export.h"

/* Hard-links the parts into a new sibling directory `path`, which becomes `staged_run->path`, verifies them
 * there and fills `staged_run->parts`. Workers never modify a committed part and do not use `path`, so the
 * verified files are the published ones. On failure, the error names the missing and corrupt parts. */
[[nodiscard]] bool collect_parts(const ExportRequest *request, StagedRun *staged_run, const char *path,
                                 GError **error);
