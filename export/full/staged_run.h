/* A run being built in a hidden directory. Its plan is saved there, so that it can be resumed. */
#pragma once

#include "db/position.h"
#include "export/full/digest_merger.h"
#include "export/plan/plan.h"

#define STAGING_DIRECTORY_NAME ".unfinished"

typedef struct {
    const Config *config;
    const BoundDefinition *definition;
    char *path;
    bool is_shared; /* other processes write parts too, so the journal is read on demand */
    Plan plan;
    int64_t started, snapshot_time, min_version;
    json_t *source_position, *feed_position;
    PartJournal *previous_journal; /* set for a resumed run, whose parts span several snapshots */
    PartSummary *parts;            /* one per shard, after planning */
    DigestMerger *digest_merger;
    Checksum digests_sha256;
} StagedRun;

StagedRun *staged_run_new(const Config *config, const BoundDefinition *definition, const char *path);
void staged_run_free(StagedRun *staged_run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StagedRun, staged_run_free)

/* Replaces `staged_run->path` with a directory that contains only the plan and an empty journal. */
[[nodiscard]] bool staged_run_create(StagedRun *staged_run, GError **error);

/* Reads the plan in `staged_run->path`. Fails with ERROR_NOT_FOUND if there is none, and with ERROR_FAILED if
 * it has another definition or other settings. */
[[nodiscard]] bool staged_run_load(StagedRun *staged_run, GError **error);

/* Sets `*started` to the start time of the staged run at `path`, or to 0 if its plan is absent or corrupt. */
[[nodiscard]] bool staged_run_get_start_time(const char *path, int64_t *started, GError **error);

/* The file name of a shard's part. */
char *staged_run_get_part_name(const StagedRun *staged_run, size_t shard_index);

/* Completes the digest file. Call after every part is written. */
[[nodiscard]] bool staged_run_write_digests(StagedRun *staged_run, GError **error);

/* Writes the manifest and publishes the run. Call after staged_run_write_digests. Returns the run's path. */
char *staged_run_publish(StagedRun *staged_run, GError **error);

/* The value of a manifest's `definition` member. The caller frees it. */
char *definition_format_fingerprint(const BoundDefinition *definition);
