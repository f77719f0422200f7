/* Digest files store each document's key and hash, so that the feed can determine a run's content without
 * reading its parts. A record is the key size (32 bits), the key, the document's hash (64) and its size (32),
 * little-endian. */
#pragma once

#include "base/error.h"
#include "export/document/value/digest.h"

void digest_record_append(Buffer *records, Bytes key, Digest digest);

typedef bool (*DigestVisitor)(void *context, Bytes key, Digest digest, GError **error);
/* Visits each complete record, and leaves the remaining bytes in `*records`. */
[[nodiscard]] bool digest_records_visit(Bytes *records, DigestVisitor visit, void *context, GError **error);

[[nodiscard]] bool digest_file_read(const char *path, DigestVisitor visit, void *context, GError **error);
