/* A source of a dataset's runs: a rowfold server or a directory. Its content is untrusted. */
#pragma once

#include "export/run/manifest.h"
#include "export/storage/storage.h"

typedef struct {
    const char *address; /* a URL, a data_dir, or a directory of runs */
    const char *dataset;
    const char *token; /* may be null */
} PullSource;

/* A finished run of a source. Its manifest is validated, and its names are safe in paths and URLs. */
typedef struct {
    const PullSource *source;
    Manifest *manifest;
    Buffer text; /* the unmodified content of the manifest file */
} RemoteRun;

void remote_run_free(RemoteRun *remote_run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RemoteRun, remote_run_free)

bool address_is_url(const char *address);

/* Whether `name` has the format of a run name and, unless `date` is null, starts with `date`. */
bool run_name_matches(const char *name, const char *date);

/* Opens a session with the driver for `source->address`. `ca_path` may be null. */
Storage *pull_source_open_storage(const PullSource *source, const char *ca_path, CancelToken *cancel);

/* Returns the run with the latest snapshot; `date` may be null. Fails with ERROR_NOT_FOUND if there is
 * none. */
RemoteRun *pull_source_find_newest_run(const PullSource *source, Storage *storage, const char *date,
                                       GError **error);

/* Passes the file `name` of `run` to `consume`, starting at byte `offset`. */
[[nodiscard]] bool pull_source_read_file(const PullSource *source, Storage *storage, const char *run,
                                         const char *name, uint64_t offset, FileConsumer consume,
                                         void *context, GError **error);
