/* The file checksums of HDFS, computed from a local file. */
#pragma once

#include "export/storage/storage_content.h"

/* Verifies the SHA-256 of `content`, and sets `*is_equal` to whether it has the checksum that GETFILECHECKSUM
 * returned as `algorithm` and `checksum_hex`. `*is_equal` is false for an unknown algorithm. */
[[nodiscard]] bool hdfs_checksum_compare(const StorageContent *content, const char *algorithm,
                                         const char *checksum_hex, bool *is_equal, CancelToken *cancel,
                                         GError **error);
