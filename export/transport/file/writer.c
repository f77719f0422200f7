#include "export/transport/file/writer.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/lock.h"
#include "export/transport/file/feed_files.h"

struct FeedWriter {
    pthread_mutex_t mutex;
    char *directory, *path;
    int descriptor; /* -1 before the first append, and after a failure */
    int64_t sequence, minute;
    uint64_t last_append, last_synced_append, last_unreliable_append; /* serial numbers */
};

FeedWriter *feed_writer_new(const char *directory) {
    FeedWriter *writer = g_new0(FeedWriter, 1);
    pthread_mutex_init(&writer->mutex, nullptr);
    writer->directory = g_strdup(directory);
    writer->descriptor = -1;
    return writer;
}

static void close_file(FeedWriter *writer) {
    if (writer->descriptor >= 0)
        close(writer->descriptor);
    writer->descriptor = -1;
}

void feed_writer_free(FeedWriter *writer) {
    close_file(writer);
    pthread_mutex_destroy(&writer->mutex);
    g_free(writer->directory);
    g_free(writer->path);
    g_free(writer);
}

/* The kernel reports a writeback error only once, so a later sync of this file would not guarantee
 * durability. */
static void close_failed_file(FeedWriter *writer) {
    close_file(writer);
    if (writer->last_synced_append < writer->last_append)
        writer->last_unreliable_append = writer->last_append;
}

static bool sync_file(FeedWriter *writer, GError **error) {
    if (writer->last_synced_append < writer->last_append && fdatasync(writer->descriptor) != 0)
        return fail_errno(error, "cannot sync %s", writer->path);
    writer->last_synced_append = writer->last_append;
    return true;
}

/* A reader treats a file as complete once a later one exists, so its partial line is truncated first. */
static bool recover_newest_file(FeedWriter *writer, GError **error) {
    AUTO_VECTOR(FeedFile) files = {};
    if (!feed_files_list(writer->directory, &files, error))
        return false;
    if (!files.count)
        return true;
    const FeedFile *newest = &files.items[files.count - 1];
    int64_t end;
    writer->sequence = newest->sequence;
    return feed_file_sync_complete_lines(writer->directory, newest, true, &end, error);
}

static bool start_file(FeedWriter *writer, int64_t now, GError **error) {
    if (!directory_create(writer->directory, error))
        return false;
    bool is_complete =
        writer->descriptor >= 0 ? sync_file(writer, error) : recover_newest_file(writer, error);
    if (!is_complete)
        return false;
    close_file(writer);
    g_free(writer->path);
    FeedFile file = feed_file_create(writer->sequence + 1, now);
    writer->path = g_build_filename(writer->directory, file.name, nullptr);
    writer->descriptor = open(writer->path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
    if (writer->descriptor < 0)
        return fail_errno(error, "cannot create %s", writer->path);
    writer->sequence = file.sequence;
    writer->minute = now / MINUTE;
    return directory_sync(writer->directory, error);
}

bool feed_writer_append(FeedWriter *writer, Bytes lines, int64_t now, AppendRange *appends, GError **error) {
    SCOPED_LOCK(&writer->mutex);
    /* A thread that read the clock just before the minute changed appends to the current file. */
    bool is_current =
        writer->descriptor >= 0 && (now / MINUTE == writer->minute || now / MINUTE == writer->minute - 1);
    bool is_open = is_current || start_file(writer, now, error);
    if (!is_open || !file_write(writer->descriptor, lines, writer->path, error)) {
        close_failed_file(writer);
        return false;
    }
    appends->last = ++writer->last_append;
    appends->first = appends->first ? appends->first : appends->last;
    return true;
}

bool feed_writer_sync(FeedWriter *writer, AppendRange appends, GError **error) {
    SCOPED_LOCK(&writer->mutex);
    if (appends.first && appends.first <= writer->last_unreliable_append)
        return fail_with_code(error, ERROR_FAILED,
                              "cannot sync the messages in %s: an earlier write or sync failed",
                              writer->directory);
    if (appends.last <= writer->last_synced_append || sync_file(writer, error))
        return true;
    close_failed_file(writer);
    return false;
}
