/* The destination directory of one dataset's pulls, and the status record of each run. A record outlives the
 * run's files, so a consumer may move them. Not thread-safe. */
#pragma once

#include "base/file.h"
#include "export/consumer/pull/source.h"

typedef struct {
    const char *name, *path;
    int64_t snapshot_time;
    Checksum manifest_sha256; /* SHA-256 of the manifest file */
    bool was_pulled;          /* false if the directory already existed */
    bool is_publishing;       /* the rename may not have happened yet */
    bool exec_pending;        /* the --exec command has not yet succeeded for this run */
    bool exec_succeeded;      /* the --exec command has succeeded for this run */
} LocalRun;

typedef struct {
    Arena *arena;
    const char *directory, *dataset;
    const char *metadata_directory; /* `.pull` in `directory` */
    const char *staging_directory;  /* where the next run is built */
    GPtrArray *runs;                /* the oldest snapshot first */
    FileLock *lock;
} LocalRuns;

/* Waits for the directory's lock, then performs crash recovery. Fails with ERROR_USAGE if `directory` belongs
 * to another dataset. */
LocalRuns *local_runs_open(const char *directory, const char *dataset, CancelToken *cancel, GError **error);
void local_runs_free(LocalRuns *local_runs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LocalRuns, local_runs_free)

static inline LocalRun *local_runs_get(const LocalRuns *local_runs, guint index) {
    return local_runs->runs->pdata[index];
}

/* Durably writes the records in `runs`. */
[[nodiscard]] bool local_runs_save(LocalRuns *local_runs, GError **error);

/* Sets `*present` if the run's directory exists and has the recorded manifest. Fails on a read error. */
[[nodiscard]] bool local_run_check_present(const LocalRun *local_run, bool *present, GError **error);

/* Returns null if no record has `name`. */
LocalRun *local_runs_find_by_name(const LocalRuns *local_runs, const char *name);

/* Sets `*local_run` to the record of `remote_run`, or to null if it is new. Fails with ERROR_BUSY if another
 * run has its name. */
[[nodiscard]] bool local_runs_find(LocalRuns *local_runs, const RemoteRun *remote_run, LocalRun **local_run,
                                   GError **error);

/* Commits the complete run in `staging_directory`, records it, and updates `latest`. */
LocalRun *local_runs_publish(LocalRuns *local_runs, const RemoteRun *remote_run, bool exec_pending,
                             GError **error);

/* Removes pulled runs except the newest `keep_count`, `retained_run`, and runs with `exec_pending`. */
[[nodiscard]] bool local_runs_prune(LocalRuns *local_runs, unsigned keep_count, const LocalRun *retained_run,
                                    GError **error);
