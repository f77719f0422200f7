#include "base/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/directory.h"
#include "base/file_io.h"

#define UNIQUE_SUFFIX "XXXXXX"
constexpr size_t DIRECT_ALIGNMENT = 4 * KIB;
constexpr size_t DIRECT_BLOCK_SIZE = MIB;

struct AtomicFile {
    char *path;
    char *temporary_path; /* null once committed, and for a resumed file */
    int descriptor;
    char *block;       /* the aligned buffer for O_DIRECT writes; null for buffered writes */
    char *allocation;  /* contains `block` */
    size_t block_size; /* bytes used in `block` */
};

char *atomic_file_format_temporary_path(const char *path, const char *suffix) {
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    return g_strdup_printf("%s/.%s.%s", directory, name, suffix);
}

AtomicFile *atomic_file_open(const char *path, GError **error) {
    g_autofree char *temporary_path = atomic_file_format_temporary_path(path, UNIQUE_SUFFIX);
    int descriptor = g_mkstemp_full(temporary_path, O_WRONLY | O_CLOEXEC, 0666);
    if (descriptor < 0) {
        error_set_from_errno(error, "cannot create %s", path);
        return nullptr;
    }
    AtomicFile *file = g_new(AtomicFile, 1);
    *file = (AtomicFile){
        .path = g_strdup(path), .temporary_path = g_steal_pointer(&temporary_path), .descriptor = descriptor};
    return file;
}

AtomicFile *atomic_file_resume(const char *path, GError **error) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (descriptor < 0) {
        error_set_from_errno(error, "cannot open %s", path);
        return nullptr;
    }
    AtomicFile *file = g_new(AtomicFile, 1);
    *file = (AtomicFile){.path = g_strdup(path), .descriptor = descriptor};
    return file;
}

void atomic_file_bypass_cache(AtomicFile *file) {
    if (fcntl(file->descriptor, F_SETFL, O_DIRECT) != 0)
        return;
    /* Aligned manually: glibc's aligned_alloc cannot reuse the previous file's block, so the heap grows.
     */
    file->allocation = g_malloc(DIRECT_BLOCK_SIZE + DIRECT_ALIGNMENT);
    file->block = file->allocation + -(uintptr_t)file->allocation % DIRECT_ALIGNMENT;
}

/* O_DIRECT writes only complete pages. The remainder, such as the tail of the file, is written buffered. */
static bool write_block(AtomicFile *file, GError **error) {
    Bytes block = {file->block, file->block_size};
    file->block_size = 0;
    ssize_t written_size =
        write(file->descriptor, block.data, block.size / DIRECT_ALIGNMENT * DIRECT_ALIGNMENT);
    if (written_size < 0 && errno != EINVAL && errno != EINTR)
        return fail_errno(error, "cannot write %s", file->path);
    block = bytes_skip(block, (size_t)MAX(written_size, 0));
    if (block.size)
        fcntl(file->descriptor, F_SETFL, 0);
    return file_write(file->descriptor, block, file->path, error);
}

bool atomic_file_write(AtomicFile *file, Bytes bytes, GError **error) {
    if (!file->block)
        return file_write(file->descriptor, bytes, file->path, error);
    while (bytes.size) {
        size_t size = MIN(bytes.size, DIRECT_BLOCK_SIZE - file->block_size);
        memcpy(file->block + file->block_size, bytes.data, size);
        file->block_size += size;
        bytes = bytes_skip(bytes, size);
        if (file->block_size == DIRECT_BLOCK_SIZE && !write_block(file, error))
            return false;
    }
    return true;
}

static bool sync_and_close(AtomicFile *file, GError **error) {
    if (file->block && !write_block(file, error))
        return false;
    if (!file_sync(file->descriptor, file->path, error))
        return false;
    int close_result = close(file->descriptor);
    file->descriptor = -1;
    if (close_result != 0)
        return fail_errno(error, "cannot close %s", file->path);
    return true;
}

bool atomic_file_commit_if_absent(AtomicFile *file, GError **error) {
    g_assert(file->temporary_path);
    if (!sync_and_close(file, error))
        return false;
    if (link(file->temporary_path, file->path) != 0 && errno != EEXIST)
        return fail_errno(error, "cannot link %s to %s", file->temporary_path, file->path);
    return true;
}

bool atomic_file_commit(AtomicFile *file, GError **error) {
    if (!sync_and_close(file, error)) {
        /* The kernel reports a writeback error once, so a resumed file would read and sync as if valid. */
        if (!file->temporary_path)
            unlink(file->path);
        return false;
    }
    if (file->temporary_path && rename(file->temporary_path, file->path) != 0)
        return fail_errno(error, "cannot rename %s to %s", file->temporary_path, file->path);
    g_clear_pointer(&file->temporary_path, g_free);
    return true;
}

void atomic_file_free(AtomicFile *file) {
    if (file->descriptor >= 0)
        close(file->descriptor);
    if (file->temporary_path)
        unlink(file->temporary_path);
    g_free(file->allocation);
    g_free(file->temporary_path);
    g_free(file->path);
    g_free(file);
}

char *atomic_file_get_target_name(const char *name) {
    const char *suffix = strrchr(name, '.');
    return name[0] == '.' && suffix > name + 1 && strlen(suffix) == strlen("." UNIQUE_SUFFIX)
               ? g_strndup(name + 1, (size_t)(suffix - name - 1))
               : nullptr;
}

bool atomic_file_remove_uncommitted(const char *directory, GError **error) {
    g_autoptr(GPtrArray) names = directory_list(directory, error);
    if (!names)
        return false;
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *target_name = atomic_file_get_target_name(names->pdata[i]);
        g_autofree char *path = g_build_filename(directory, names->pdata[i], nullptr);
        if (target_name && !directory_remove_tree(path, error))
            return false;
    }
    return true;
}
