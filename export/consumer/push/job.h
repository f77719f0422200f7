/* The state of one push, which lasts across its attempts.
 *
 * TABLE/.rowfold is the work directory, which readers skip. The name of each entry is DATE.KIND.SUFFIX. */
#pragma once

#include "export/consumer/push/request.h"
#include "export/run/runs.h"
#include "export/storage/storage.h"
#include "sched/progress.h"

#define PARTITION_PREFIX "dt="
#define WORK_DIRECTORY_NAME ".rowfold"
#define STAGING_KIND ".staging."   /* a directory; the suffix is SNAPSHOT_TIME.LAYOUT_ID */
#define REPLACED_KIND ".replaced." /* a former partition; the suffix is its delivery id */
#define LOCK_KIND ".lock."         /* a file; the suffix is LEASE_SECONDS.PROCESS_ID */

/* The subdirectory of a staging directory that becomes the partition. */
#define STAGED_PARTITION_NAME "partition"

/* The age at which an unmodified entry of the work directory is removed. */
constexpr int64_t ABANDONED_AGE = DAY;

/* The length of a run, layout, delivery or process id, in hex digits. */
constexpr size_t PUSH_ID_LENGTH = 16;

/* One file of the partition. */
typedef struct {
    const PartSummary *parts; /* the consecutive parts of the run that it contains */
    size_t part_count;
    PartSummary summary; /* for Parquet, the size and checksum are set when it is staged */
    uint64_t invalid_date_count;
    bool is_staged, is_committed;
    bool is_deferred;               /* counts as staged, but its data is sent by the commit */
    char *upload_id, *commit_token; /* null if the driver renames */
} PushFile;

typedef struct PushJob PushJob;

/* How files are staged, and how they become the partition. A function that finds the destination changed by
 * another process fails with ERROR_BUSY or ERROR_NOT_FOUND, and the next attempt reads it again. */
typedef struct {
    /* Completes or reverts the replacements that were interrupted. May be null. */
    bool (*recover_partitions)(PushJob *job, GError **error);
    /* Sets `file->is_staged` if an earlier attempt staged it. `staged_entries` lists STAGED_PARTITION_NAME.
     */
    bool (*resume_file)(const PushJob *job, Storage *storage, const GPtrArray *staged_entries, PushFile *file,
                        GError **error);
    bool (*stage_file)(const PushJob *job, Storage *storage, PushFile *file, const StorageContent *content,
                       GError **error);
    /* Requires every file to be staged. Sets `job->outcome`. */
    bool (*commit_partition)(PushJob *job, GError **error);
    bool (*remove_partition)(PushJob *job, const char *date, GError **error);
} Committer;

extern const Committer RENAME_COMMITTER, UPLOAD_COMMITTER;

struct PushJob {
    const PushRequest *request;
    const Committer *committer;
    Arena *arena; /* owns the members; only the calling thread allocates from it */
    const Manifest *manifest;
    const SchemaNode *schema; /* null unless the format is Parquet */
    const char *date;
    const char *run_id;     /* see push_compute_run_id */
    const char *layout_id;  /* identifies the run with its format and codec */
    const char *process_id; /* random */
    const char *table_location, *work_location, *staging_location;
    PushFile *files;
    size_t file_count;
    Storage *storage; /* for the calling thread */
    Storage **worker_storages;
    unsigned thread_count;
    bool is_replacement; /* the partition was complete when this attempt began */
    Progress progress;
    PushOutcome outcome;
};

/* Reads and validates the run, and plans its files. Sends no request. The caller sets `committer`. */
PushJob *push_job_new(const PushRequest *request, GError **error);
void push_job_free(PushJob *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PushJob, push_job_free)

/* Returns an id that differs between runs, also between two hosts' runs of one name. The caller frees it. */
char *push_compute_run_id(const Manifest *manifest);

/* Returns a random id. The caller frees it. */
char *push_generate_id(void);

/* Returns TABLE/dt=`date`/`name`, or the partition itself if `name` is null. The caller frees it. */
char *push_job_locate_partition(const PushJob *job, const char *date, const char *name);

/* If `name`, an entry of the work directory, is of `kind`, returns its suffix, which points into `name`. */
const char *push_parse_work_name(const char *name, const char *kind);

/* Opens the one part of `file`, which is not converted. */
StorageContent *push_job_open_part(const PushJob *job, const PushFile *file, GError **error);

typedef bool (*PushTask)(PushJob *job, Storage *storage, size_t index, void *context, GError **error);

/* Calls `task` for each index below `count`, in parallel. After a failure, only running tasks finish. */
[[nodiscard]] bool push_job_run_tasks(PushJob *job, size_t count, PushTask task, void *context,
                                      GError **error);
