/* Writes a batch to the destination as files of DATASET_changes. */
#pragma once

#include "export/consumer/changes/change_batch.h"
#include "export/storage/storage.h"

/* Every pointer is borrowed. Not thread-safe. */
typedef struct {
    const Config *config;
    const DestinationConfig *destination;
    const DatasetConfig *dataset;
    Storage *storage;
    const char *location; /* of the table */
    CancelToken *cancel;
    bool is_clean; /* the temporary files of an interrupted write have been removed */
} ChangeTable;

/* Removes the delivered changes from `batch`. Those that remain after a success are from a definition whose
 * schema is no longer known, so Parquet cannot hold them. */
[[nodiscard]] bool change_files_write(ChangeTable *table, ChangeBatch *batch, GError **error);
