#include "base/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/lock.h"

static pthread_mutex_t private_paths_mutex = PTHREAD_MUTEX_INITIALIZER;
static GHashTable *private_paths; /* a set of canonical paths; never freed */

void directory_register_private(const char *path) {
    SCOPED_LOCK(&private_paths_mutex);
    if (!private_paths)
        private_paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_hash_table_add(private_paths, g_canonicalize_filename(path, nullptr));
}

static mode_t get_creation_mode(const char *path) {
    g_autofree char *canonical_path = g_canonicalize_filename(path, nullptr);
    SCOPED_LOCK(&private_paths_mutex);
    return private_paths && g_hash_table_contains(private_paths, canonical_path) ? 0750 : 0777;
}

bool directory_create(const char *path, GError **error) {
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return true;
    g_autofree char *parent = g_path_get_dirname(path);
    if (!g_str_equal(parent, path) && !directory_create(parent, error))
        return false;
    bool is_created = mkdir(path, get_creation_mode(path)) == 0;
    if (!is_created && !(errno == EEXIST && g_file_test(path, G_FILE_TEST_IS_DIR)))
        return fail_errno(error, "cannot create the directory %s", path);
    if (directory_sync(parent, error))
        return true;
    if (is_created) /* otherwise the next call would assume that `path` is durable */
        rmdir(path);
    return false;
}

bool directory_sync(const char *path, GError **error) {
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = descriptor >= 0 && fsync(descriptor) == 0;
    if (!ok)
        error_set_from_errno(error, "cannot sync the directory %s", path);
    if (descriptor >= 0)
        close(descriptor);
    return ok;
}

bool directory_sync_parent(const char *path, GError **error) {
    g_autofree char *directory = g_path_get_dirname(path);
    return directory_sync(directory, error);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *directory_list(const char *path, GError **error) {
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    DIR *directory = opendir(path);
    if (!directory && errno == ENOENT)
        return g_steal_pointer(&names);
    while (directory) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (!entry)
            break;
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            g_ptr_array_add(names, g_strdup(entry->d_name));
    }
    bool ok = errno == 0;
    if (!ok)
        error_set_from_errno(error, "cannot list %s", path);
    if (directory)
        closedir(directory);
    g_ptr_array_sort(names, compare_names);
    return ok ? g_steal_pointer(&names) : nullptr;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *) {
    return remove(path) != 0 && errno != ENOENT;
}

bool directory_remove_tree(const char *path, GError **error) {
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0 && errno != ENOENT)
        return fail_errno(error, "cannot remove %s", path);
    return true;
}

bool directory_get_free_space(const char *path, uint64_t *free_size, GError **error) {
    struct statvfs status;
    if (statvfs(path, &status) != 0)
        return fail_errno(error, "cannot measure the free space in %s", path);
    *free_size = (uint64_t)status.f_bavail * status.f_frsize;
    return true;
}
