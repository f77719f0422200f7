/* A partition at the destination, and its manifest, which lists the only files that rowfold may remove. */
#pragma once

#include "export/consumer/push/job.h"

typedef struct {
    char *location;
    GPtrArray *entries; /* StorageEntry; empty if the partition is absent */
    Manifest *manifest; /* null unless a push wrote the partition */
    const char *delivery_id, *run_id, *layout_id;
    bool has_marker;
} Partition;

Partition *partition_read(Storage *storage, const char *location, GError **error);
Partition *partition_read_date(const PushJob *job, const char *date, GError **error);
void partition_free(Partition *partition);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Partition, partition_free)

/* Returns the dates after `min_date` that have a partition directory, newest first. */
GPtrArray *partition_list_dates(Storage *storage, const char *table_location, const char *min_date,
                                GError **error);

/* Returns the names of the entries that rowfold wrote, other than the manifest and the marker, or with
 * `is_foreign` those of the entries that it did not write. The names are borrowed from `partition`. */
GPtrArray *partition_list_names(const Partition *partition, bool is_foreign);

/* Whether `entries` has a file with the name and size of `file`. */
bool partition_has_file(const GPtrArray *entries, const PartSummary *file);

/* Sets `job->outcome` if `partition` must not be replaced. Fails if replacing it would remove or overwrite a
 * file that rowfold did not write. */
[[nodiscard]] bool partition_check_replacement(PushJob *job, const Partition *partition, GError **error);

/* Writes the manifest of the staged files to the directory `location`, with a new delivery id. */
[[nodiscard]] bool partition_write_manifest(const PushJob *job, const char *location, GError **error);
[[nodiscard]] bool partition_write_marker(const PushJob *job, const char *location, GError **error);

/* Called before each removal, which does not happen if it fails. Must be thread-safe. */
typedef struct {
    bool (*check)(void *context, Storage *storage, GError **error);
    void *context;
} RemovalGuard;

/* Each requires `partition->manifest`. The marker is removed first, and `guard.check` may be null.
 * partition_remove_data leaves the manifest. partition_remove_all also removes the directory if it is empty.
 */
[[nodiscard]] bool partition_remove_marker(PushJob *job, const Partition *partition, RemovalGuard guard,
                                           GError **error);
[[nodiscard]] bool partition_remove_data(PushJob *job, const Partition *partition, RemovalGuard guard,
                                         GError **error);
[[nodiscard]] bool partition_remove_all(PushJob *job, const Partition *partition, RemovalGuard guard,
                                        GError **error);
