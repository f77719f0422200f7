#include "export/transport/file/group.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/retry.h"

/* The record is two fixed-width numbers, so that one small write replaces it atomically. */
constexpr int NUMBER_WIDTH = 19;
constexpr int RECORD_SIZE = 2 * (NUMBER_WIDTH + 1);
static_assert(RECORD_SIZE == 40);

constexpr size_t MAX_NAME_LENGTH = 240;

struct FileGroup {
    char *path;
    int descriptor;
    int queue_descriptor; /* locked by the next reader, so that a busy reader cannot starve the others */
    FilePosition stored_position;
};

FileGroup *file_group_open(const char *feed_directory, const char *name, GError **error) {
    g_autofree char *escaped_name = g_uri_escape_string(name, nullptr, false);
    if (strlen(escaped_name) > MAX_NAME_LENGTH) {
        error_set(error, ERROR_USAGE,
                  "the group name is too long: %zu bytes when percent-encoded, but the limit is %zu",
                  strlen(escaped_name), MAX_NAME_LENGTH);
        return nullptr;
    }
    g_autofree char *directory = g_build_filename(feed_directory, ".groups", nullptr);
    if (!directory_create(directory, error))
        return nullptr;
    g_autofree char *queue_path = g_strdup_printf("%s/%s.queue", directory, escaped_name);
    g_autoptr(FileGroup) group = g_new0(FileGroup, 1);
    group->path = g_strdup_printf("%s/%s.offset", directory, escaped_name);
    group->queue_descriptor = open(queue_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    group->descriptor =
        group->queue_descriptor < 0 ? -1 : open(group->path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (group->descriptor < 0) {
        error_set_from_errno(error, "cannot open %s", group->path);
        return nullptr;
    }
    return directory_sync(directory, error) ? g_steal_pointer(&group) : nullptr;
}

void file_group_close(FileGroup *group) {
    if (group->descriptor >= 0)
        close(group->descriptor);
    if (group->queue_descriptor >= 0)
        close(group->queue_descriptor);
    g_free(group->path);
    g_free(group);
}

static bool try_acquire_lock(const FileGroup *group, int descriptor, GError **error) {
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return fail_with_code(error, ERROR_BUSY, "another reader has locked %s", group->path);
    return fail_errno(error, "cannot lock %s", group->path);
}

/* Polls, because a blocking flock cannot be canceled. */
static bool acquire_lock(const FileGroup *group, int descriptor, CancelToken *cancel, GError **error) {
    for (Retry retry = retry_create_for_lock(0);;) {
        g_autoptr(GError) lock_error = nullptr;
        if (try_acquire_lock(group, descriptor, &lock_error))
            return true;
        if (!retry_wait(&retry, &lock_error, cancel, error))
            return false;
    }
}

bool file_group_lock_position(FileGroup *group, CancelToken *cancel, FilePosition *position, GError **error) {
    if (!acquire_lock(group, group->queue_descriptor, cancel, error))
        return false;
    if (!acquire_lock(group, group->descriptor, cancel, error))
        return false;
    flock(group->queue_descriptor, LOCK_UN);
    char record[RECORD_SIZE + 1] = "", *end;
    ssize_t size = pread(group->descriptor, record, RECORD_SIZE, 0);
    if (size < 0)
        return fail_errno(error, "cannot read %s", group->path);
    position->file = g_ascii_strtoll(record, &end, 10);
    position->offset = g_ascii_strtoll(end, &end, 10);
    group->stored_position = *position;
    bool is_valid = position->file > 0 && position->offset >= 0 && end == record + RECORD_SIZE - 1;
    if (size > 0 && !is_valid)
        return fail_with_code(
            error, ERROR_FAILED,
            "%s is corrupt: expected a file number and an offset in %d bytes; remove it to reset the group",
            group->path, RECORD_SIZE);
    return true;
}

/* Only the first position is synced: after a power failure an older position only repeats messages, but a
 * missing one could skip some. */
bool file_group_commit_position(FileGroup *group, FilePosition position, GError **error) {
    if (position.file != group->stored_position.file || position.offset != group->stored_position.offset) {
        char record[RECORD_SIZE + 1];
        g_snprintf(record, sizeof record, "%0*" PRId64 " %0*" PRId64 "\n", NUMBER_WIDTH, position.file,
                   NUMBER_WIDTH, position.offset);
        if (pwrite(group->descriptor, record, RECORD_SIZE, 0) != RECORD_SIZE)
            return fail_errno(error, "cannot write %s", group->path);
        if (!group->stored_position.file && fdatasync(group->descriptor) != 0)
            return fail_errno(error, "cannot sync %s", group->path);
    }
    flock(group->descriptor, LOCK_UN);
    return true;
}
