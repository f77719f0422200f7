/* Feed messages in memory, and their encoding as change files. */
#pragma once

#include "base/vector.h"
#include "config/config.h"
#include "export/format/change_table.h"
#include "export/storage/storage_content.h"
#include "export/transport/message/message.h"

typedef struct {
    size_t offset, key_size, document_size; /* the document follows the key; a size of 0 is a delete */
    int64_t version;
} BufferedChange;

/* A zero-initialized batch is empty. */
typedef struct {
    Buffer text;
    VECTOR(BufferedChange) changes;
    int64_t max_version; /* of `changes`, and of the batches before this one if the caller sets it */
} ChangeBatch;

void change_batch_clear(ChangeBatch *batch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ChangeBatch, change_batch_clear)

/* Copies `message`. */
void change_batch_add(ChangeBatch *batch, const Message *message);

/* The memory in use, in bytes. */
size_t change_batch_get_size(const ChangeBatch *batch);

typedef struct {
    StorageContent *content; /* null if the file would have no rows */
    const char *extension;
    uint64_t row_count, invalid_date_count;
} ChangeFile;

void change_file_clear(ChangeFile *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ChangeFile, change_file_clear)

/* Moves changes from `batch` to `file`, in the format of `destination`: for JSON Lines all of them, and for
 * Parquet those that match `schema`, a result of change_table_create_schema. */
[[nodiscard]] bool change_batch_encode(ChangeBatch *batch, const SchemaNode *schema, const Config *config,
                                       const DestinationConfig *destination, ChangeFile *file,
                                       GError **error);
