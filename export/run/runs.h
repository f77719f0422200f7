/* A dataset's finished runs on disk. */
#pragma once

#include "config/config.h"
#include "export/run/manifest.h"

#define LATEST_NAME "latest"

typedef struct {
    char *name, *path;
    Manifest *manifest;
} Run;

void run_free(Run *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Run, run_free)

/* DATA_DIR/full/DATASET */
char *runs_get_directory(const Config *config, const char *dataset);

/* The finished runs in `directory`, newest first. Skips an entry whose manifest or marker is absent or
 * corrupt. Fails on a read error, and with ERROR_TOO_NEW, because an older run would be selected as the
 * newest.
 */
GPtrArray *runs_list(const char *directory, GError **error);

/* Sets `*run` to the newest finished run, or to null if there is none. */
[[nodiscard]] bool runs_find_newest(const Config *config, const char *dataset, Run **run, GError **error);

constexpr size_t RUN_DATE_LENGTH = 10;

/* Whether `text` starts with YYYY-MM-DD, as a run's name does. */
bool runs_has_date_prefix(const char *text);

/* Returns the date of `started` in `zone`, with the time of day too if `runs` has a run of that date. */
char *runs_choose_name(const char *directory, const GPtrArray *runs, GTimeZone *zone, int64_t started);

/* A complete run in a hidden directory, and its destination on the same file system. */
typedef struct {
    const char *staging_path, *path;
    const char *marker;
    /* Optional. Called when the marker is durable, to record the intent to rename. */
    bool (*before_rename)(void *context, GError **error);
    void *context;
} RunCommit;

/* Writes the marker, syncs `staging_path`, and durably renames it to `path`. */
[[nodiscard]] bool runs_commit(const RunCommit *commit, GError **error);

/* Commits `staging_path` as its sibling `name`, and points `latest` at it. */
[[nodiscard]] bool runs_publish(const char *staging_path, const char *name, const char *marker,
                                GError **error);
