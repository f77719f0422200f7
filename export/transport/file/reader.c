#include "export/transport/file/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "export/transport/file/group.h"
#include "export/transport/message/message_line.h"

constexpr size_t CHUNK_SIZE = 256 * KIB;
constexpr size_t GROUP_CHUNK_SIZE = 32 * KIB;
constexpr size_t MAX_RETAINED_SIZE = 16 * MIB;
constexpr int64_t POLL_INTERVAL = 10 * MILLISECOND;
constexpr int64_t LISTING_INTERVAL = SECOND / 2;

typedef struct {
    const FeedReadRequest *request;
    char *directory;
    FeedFileList files;
    struct timespec directory_mtime; /* at `listing_time` */
    int64_t listing_time;

    FilePosition position;
    char *path; /* `path`, `sequence` and `descriptor` describe the open file */
    int64_t sequence;
    int descriptor;
    Buffer chunk, key_buffer;
} FeedFileReader;

static void close_file(FeedFileReader *reader) {
    if (reader->descriptor >= 0)
        close(reader->descriptor);
    reader->descriptor = -1;
    reader->sequence = 0;
    g_clear_pointer(&reader->path, g_free);
}

static void feed_file_reader_clear(FeedFileReader *reader) {
    close_file(reader);
    vector_clear(&reader->files);
    buffer_clear(&reader->chunk);
    buffer_clear(&reader->key_buffer);
    g_free(reader->directory);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FeedFileReader, feed_file_reader_clear)

/* A week has 10,000 files, too many to list at every poll. The directory's mtime is coarse, so the listing
 * also expires after LISTING_INTERVAL. */
static bool refresh_listing(FeedFileReader *reader, bool force, GError **error) {
    struct stat status = {};
    stat(reader->directory, &status);
    if (!force && clock_get_monotonic() - reader->listing_time < LISTING_INTERVAL &&
        status.st_mtim.tv_sec == reader->directory_mtime.tv_sec &&
        status.st_mtim.tv_nsec == reader->directory_mtime.tv_nsec)
        return true;
    reader->directory_mtime = status.st_mtim;
    reader->listing_time = clock_get_monotonic();
    return feed_files_list(reader->directory, &reader->files, error);
}

static const FeedFile *find_file(const FeedFileReader *reader, int64_t sequence) {
    for (size_t i = 0; i < reader->files.count; i++)
        if (reader->files.items[i].sequence == sequence)
            return &reader->files.items[i];
    return nullptr;
}

static bool has_later_file(const FeedFileReader *reader) {
    const FeedFileList *files = &reader->files;
    return files->count && files->items[files->count - 1].sequence > reader->position.file;
}

static bool fail_position_lost(const FeedFileReader *reader, GError **error) {
    return fail_with_code(error, ERROR_POSITION_LOST,
                          "%s no longer retains the position to read from (file %" PRId64 ", offset %" PRId64
                          "); " LOST_POSITION_HINT,
                          reader->directory, reader->position.file, reader->position.offset);
}

static bool find_start_position(FeedFileReader *reader, GError **error) {
    if (reader->request->from_end)
        return feed_files_get_end(reader->directory, &reader->position, error);
    if (file_position_from_json(reader->request->position, &reader->position))
        return true;
    if (!refresh_listing(reader, true, error))
        return false;
    reader->position = (FilePosition){reader->files.count ? reader->files.items[0].sequence : 1, 0};
    return true;
}

static bool is_line_start(int descriptor, int64_t offset) {
    char previous_byte;
    return offset == 0 || (pread(descriptor, &previous_byte, 1, offset - 1) == 1 && previous_byte == '\n');
}

/* Opens the file at the current position. Succeeds with no open file if the feed has no files yet. */
static bool open_file(FeedFileReader *reader, GError **error) {
    FilePosition position = reader->position;
    if (reader->sequence == position.file)
        return true;
    close_file(reader);
    if (!find_file(reader, position.file) && !refresh_listing(reader, true, error))
        return false;
    if (!reader->files.count && position.file == 1 && !position.offset)
        return true;
    const FeedFile *file = find_file(reader, position.file);
    if (!file)
        return fail_position_lost(reader, error);
    reader->path = g_build_filename(reader->directory, file->name, nullptr);
    reader->descriptor = open(reader->path, O_RDONLY | O_CLOEXEC);
    if (reader->descriptor < 0)
        return errno == ENOENT ? fail_position_lost(reader, error)
                               : fail_errno(error, "cannot read %s", reader->path);
    reader->sequence = position.file;
    if (!is_line_start(reader->descriptor, position.offset))
        return fail_position_lost(reader, error);
    return true;
}

/* Reads complete lines from the current position: about one chunk, or a single longer line. */
static bool read_lines(FeedFileReader *reader, Bytes *lines, GError **error) {
    size_t read_size = reader->request->group ? GROUP_CHUNK_SIZE : CHUNK_SIZE;
    Buffer *chunk = &reader->chunk;
    buffer_reset(chunk, MAX_RETAINED_SIZE);
    *lines = BYTES("");
    while (reader->descriptor >= 0) {
        char *destination = buffer_reserve(chunk, read_size);
        ssize_t size =
            pread(reader->descriptor, destination, read_size, reader->position.offset + (int64_t)chunk->size);
        if (size < 0)
            return fail_errno(error, "cannot read %s", reader->path);
        if (size == 0)
            break;
        chunk->size += (size_t)size;
        const char *newline = memrchr(destination, '\n', (size_t)size);
        if (newline) {
            *lines = (Bytes){chunk->data, (size_t)(newline + 1 - chunk->data)};
            break;
        }
    }
    return true;
}

static bool flush_messages(const FeedFileReader *reader, GError **error) {
    g_autoptr(json_t) position = file_position_to_json(reader->position);
    return reader->request->flush(reader->request->context, position, error);
}

static bool consume_lines(FeedFileReader *reader, Bytes lines, GError **error) {
    const FeedReadRequest *request = reader->request;
    while (lines.size) {
        size_t length = (size_t)((const char *)memchr(lines.data, '\n', lines.size) - lines.data);
        Message message;
        if (!message_line_parse((Bytes){lines.data, length}, &message, &reader->key_buffer)) {
            if (!flush_messages(reader, error))
                return false;
            return fail_with_code(error, ERROR_FAILED,
                                  "%s: the line at byte %" PRId64
                                  " is not a valid message; " LOST_POSITION_HINT,
                                  reader->path, reader->position.offset);
        }
        if (!request->consume(request->context, &message, error))
            return false;
        lines = bytes_skip(lines, length + 1);
        reader->position.offset += (int64_t)length + 1;
    }
    return flush_messages(reader, error);
}

static bool read_chunk(FeedFileReader *reader, bool *at_end, GError **error) {
    for (bool is_listing_refreshed = false;;) {
        if (!open_file(reader, error))
            return false;
        /* Checked before the read, because a file can grow until a later one exists. */
        bool is_file_complete = has_later_file(reader);
        Bytes lines;
        if (!read_lines(reader, &lines, error))
            return false;
        if (lines.size)
            return consume_lines(reader, lines, error);
        if (is_file_complete) {
            reader->position = (FilePosition){reader->position.file + 1, 0};
            continue;
        }
        if (is_listing_refreshed)
            break;
        if (!refresh_listing(reader, reader->request->stop_at_end, error))
            return false;
        is_listing_refreshed = true;
    }
    *at_end = true;
    struct stat status;
    /* Retention never removes the newest file, so if that file is unlinked, the directory was removed. */
    bool is_unlinked = reader->descriptor >= 0 && fstat(reader->descriptor, &status) == 0 && !status.st_nlink;
    if (!is_unlinked)
        return true;
    if (!refresh_listing(reader, true, error))
        return false;
    if (!has_later_file(reader))
        return fail_position_lost(reader, error);
    return true;
}

/* Holds the lock of `group`, which may be null, until the chunk is flushed. */
static bool read_next_chunk(FeedFileReader *reader, FileGroup *group, bool *at_end, GError **error) {
    if (group && !file_group_lock_position(group, reader->request->cancel, &reader->position, error))
        return false;
    if (!reader->position.file && !find_start_position(reader, error))
        return false;
    if (!read_chunk(reader, at_end, error))
        return false;
    return !group || file_group_commit_position(group, reader->position, error);
}

bool feed_read_files(const FeedReadRequest *request, RefResolver *, GError **error) {
    g_auto(FeedFileReader) reader = {.request = request,
                                     .directory = feed_files_get_directory(request->config, request->dataset),
                                     .descriptor = -1};
    g_autoptr(FileGroup) group = nullptr;
    if (request->group) {
        group = file_group_open(reader.directory, request->group, error);
        if (!group)
            return false;
    }
    if (!refresh_listing(&reader, true, error))
        return false;
    while (cancel_check(request->cancel, error)) {
        bool at_end = false;
        if (!read_next_chunk(&reader, group, &at_end, error))
            return false;
        if (at_end && request->stop_at_end)
            return true;
        if (at_end)
            cancel_sleep(request->cancel, POLL_INTERVAL);
    }
    return false;
}
