#include "base/file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_replace(const char *path, Bytes content, GError **error) {
    g_autoptr(AtomicFile) file = atomic_file_open(path, error);
    if (!file)
        return false;
    if (!atomic_file_write(file, content, error) || !atomic_file_commit(file, error))
        return false;
    return directory_sync_parent(path, error);
}

bool file_rename(const char *source_path, const char *target_path, GError **error) {
    if (rename(source_path, target_path) != 0)
        return fail_errno(error, "cannot rename %s to %s", source_path, target_path);
    return directory_sync_parent(target_path, error);
}

bool file_link(const char *source_path, const char *target_path, GError **error) {
    if (link(source_path, target_path) == 0)
        return true;
    return errno == ENOENT ? fail_with_code(error, ERROR_NOT_FOUND, "cannot link %s to %s: no such file",
                                            source_path, target_path)
                           : fail_errno(error, "cannot link %s to %s", source_path, target_path);
}

bool file_replace_symlink(const char *path, const char *target, GError **error) {
    g_autofree char *temporary_path = atomic_file_format_temporary_path(path, "new");
    /* Syncs the directory entry of `target` first, which a failed process may have left unsynced. */
    if (!directory_sync_parent(path, error))
        return false;
    unlink(temporary_path);
    if (symlink(target, temporary_path) != 0)
        return fail_errno(error, "cannot create the link %s", path);
    return file_rename(temporary_path, path, error);
}

bool file_check_exists(const char *path, bool *exists, GError **error) {
    struct stat status;
    *exists = stat(path, &status) == 0;
    if (!*exists && errno != ENOENT && errno != ENOTDIR)
        return fail_errno(error, "cannot access %s", path);
    return true;
}

bool file_is_same(const char *path, const char *other_path) {
    struct stat status, other_status;
    return stat(path, &status) == 0 && stat(other_path, &other_status) == 0 &&
           status.st_dev == other_status.st_dev && status.st_ino == other_status.st_ino;
}

bool file_check_local_path(const char *name, const char *path, GError **error) {
    if (!path || !g_regex_match_simple("^\\s*[A-Za-z][\\w+.@:-]*:/", path, G_REGEX_RAW, 0))
        return true;
    /* The rest of a URL may contain a password. */
    return fail_with_code(
        error, ERROR_USAGE,
        "%s: `%.*s:...` is a URL or a remote path, but a local path is required; use a mounted "
        "file system, or start a local path with ./",
        name, (int)strcspn(path, ":"), path);
}
