/* Appends lines to a dataset's feed files. Thread-safe; a directory has one writer. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

typedef struct FeedWriter FeedWriter;
FeedWriter *feed_writer_new(const char *directory);
void feed_writer_free(FeedWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FeedWriter, feed_writer_free)

/* The serial numbers of one caller's first and last append. Zero-initialized is empty. */
typedef struct {
    uint64_t first, last;
} AppendRange;

/* Appends complete `lines` to the file for the minute of `now` (microseconds since the epoch), and extends
 * `appends`. */
[[nodiscard]] bool feed_writer_append(FeedWriter *writer, Bytes lines, int64_t now, AppendRange *appends,
                                      GError **error);

/* Makes `appends` durable. Also fails if another caller's write or sync failed before they were synced. */
[[nodiscard]] bool feed_writer_sync(FeedWriter *writer, AppendRange appends, GError **error);
