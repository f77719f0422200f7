#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "export/storage/storage.h"

/* The session is the cancellation token. */
static void *open_session(StorageOptions options) {
    return options.cancel;
}

static void close_session(void *) {}

static bool read_file(void *, const char *path, uint64_t offset, FileConsumer consume, void *context,
                      GError **error) {
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return fail_with_code(error, ERROR_NOT_FOUND, "%s is missing, or is not a regular file", path);
    return file_read_from(path, offset, consume, context, error);
}

static bool write_chunk(void *file, Bytes chunk, GError **error) {
    return atomic_file_write(file, chunk, error);
}

static bool write_file(void *cancel, const char *path, const StorageContent *content, GError **error) {
    g_autofree char *directory = g_path_get_dirname(path);
    if (!directory_create(directory, error))
        return false;
    g_autoptr(AtomicFile) file = atomic_file_open(path, error);
    if (!file)
        return false;
    if (content->size >= MIB)
        atomic_file_bypass_cache(file);
    if (!storage_content_verify(content, write_chunk, file, cancel, error) ||
        !atomic_file_commit(file, error))
        return false;
    return directory_sync(directory, error);
}

static bool list_directory(void *, const char *path, GPtrArray *entries, GError **error) {
    g_autoptr(GPtrArray) names = directory_list(path, error);
    if (!names)
        return false;
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *entry_path = g_build_filename(path, names->pdata[i], nullptr);
        struct stat status;
        if (lstat(entry_path, &status) == 0)
            storage_entries_add(entries, (StorageEntry){.name = names->pdata[i],
                                                        .is_directory = S_ISDIR(status.st_mode),
                                                        .size = (uint64_t)status.st_size,
                                                        .modified_time = status.st_mtime * SECOND});
        else if (errno != ENOENT)
            return fail_errno(error, "cannot access %s", entry_path);
    }
    return true;
}

static bool remove_entry(void *, const char *path, GError **error) {
    if (remove(path) == 0)
        return directory_sync_parent(path, error);
    if (errno == ENOTEMPTY)
        return fail_with_code(error, ERROR_BUSY, "cannot remove %s, which is not empty", path);
    return errno == ENOENT || fail_errno(error, "cannot remove %s", path);
}

static bool rename_entry(void *, const char *path, const char *new_path, GError **error) {
    if (rename(path, new_path) == 0)
        return directory_sync_parent(new_path, error);
    if (errno == ENOTEMPTY || errno == EEXIST)
        return fail_with_code(error, ERROR_BUSY, "cannot rename %s to %s, which is not empty", path,
                              new_path);
    return fail_errno(error, "cannot rename %s to %s", path, new_path);
}

const StorageDriver POSIX_STORAGE_DRIVER = {.open_session = open_session,
                                            .close_session = close_session,
                                            .read_file = read_file,
                                            .write_file = write_file,
                                            .list_directory = list_directory,
                                            .remove_entry = remove_entry,
                                            .rename_entry = rename_entry};
