/* A receipt, STAGING/FILE_NAME.json, describes a file before its data is sent. With it a later process
 * resumes the push without converting the file again, or aborts the upload. */
#pragma once

#include "export/consumer/push/job.h"

#define RECEIPT_EXTENSION ".json"

[[nodiscard]] bool receipt_write(const PushJob *job, Storage *storage, const PushFile *file, GError **error);

/* Reads the receipt of `file` in `staging_location` into its size, checksum, invalid date count and upload
 * id.
 * `*is_found` is false if the receipt is absent or invalid. */
[[nodiscard]] bool receipt_read(Storage *storage, const char *staging_location, PushFile *file,
                                bool *is_found, GError **error);
