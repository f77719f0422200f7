/* Fetches a run's files in parallel, and checks each against the manifest. */
#pragma once

#include "export/consumer/pull/source.h"

/* Durably stores every file except the marker in `directory`. Complete and partial files of an earlier call
 * are reused if both manifests have the same checksum for them. `ca_path` may be null. */
[[nodiscard]] bool download_run(const RemoteRun *remote_run, const char *directory, unsigned connection_count,
                                const char *ca_path, CancelToken *cancel, GError **error);
