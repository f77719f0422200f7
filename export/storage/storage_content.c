#include "export/storage/storage_content.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr size_t READ_SIZE = 256 * KIB;

StorageContent *storage_content_open(const char *path, uint64_t size, const Checksum *sha256,
                                     GError **error) {
    g_autoptr(StorageContent) content = g_new(StorageContent, 1);
    *content = (StorageContent){.name = g_strdup(path), .size = size, .sha256 = *sha256};
    content->descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (content->descriptor < 0 || fstat(content->descriptor, &status) != 0) {
        error_set(error, errno == ENOENT ? ERROR_CORRUPT : ERROR_FAILED, "cannot open %s: %s", path,
                  g_strerror(errno));
        return nullptr;
    }
    if ((uint64_t)status.st_size != size) {
        error_set(error, ERROR_CORRUPT, "%s has %" PRIu64 " bytes, expected %" PRIu64, path,
                  (uint64_t)status.st_size, size);
        return nullptr;
    }
    return g_steal_pointer(&content);
}

static int create_unnamed_file(const char *directory) {
    g_autofree char *path = g_build_filename(directory, ".rowfold-upload.XXXXXX", nullptr);
    int descriptor = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    if (descriptor >= 0)
        unlink(path);
    return descriptor;
}

StorageContent *storage_content_create(const char *directory, GError **error) {
    g_autoptr(StorageContent) content = g_new(StorageContent, 1);
    *content =
        (StorageContent){.name = g_strdup_printf("a temporary file in %s", directory ? directory : "memory"),
                         .hash_state = sha256_new()};
    content->descriptor = directory ? create_unnamed_file(directory) : memfd_create("upload", MFD_CLOEXEC);
    if (content->descriptor < 0) {
        error_set(error, ERROR_FAILED, "cannot create %s: %s", content->name, g_strerror(errno));
        return nullptr;
    }
    return g_steal_pointer(&content);
}

bool storage_content_append(void *context, Bytes chunk, GError **error) {
    StorageContent *content = context;
    sha256_update(content->hash_state, chunk);
    content->size += chunk.size;
    return file_write(content->descriptor, chunk, content->name, error);
}

void storage_content_finish(StorageContent *content) {
    content->sha256 = sha256_finish(content->hash_state);
    g_clear_pointer(&content->hash_state, EVP_MD_CTX_free);
}

void storage_content_free(StorageContent *content) {
    if (content->descriptor >= 0)
        close(content->descriptor);
    EVP_MD_CTX_free(content->hash_state);
    g_free(content->name);
    g_free(content);
}

bool storage_content_verify(const StorageContent *content, FileConsumer consume, void *context,
                            CancelToken *cancel, GError **error) {
    g_autoptr(Sha256) hash_state = sha256_new();
    g_autofree char *buffer = g_malloc(READ_SIZE);
    for (uint64_t offset = 0; offset < content->size;) {
        ssize_t size =
            pread(content->descriptor, buffer, MIN(READ_SIZE, content->size - offset), (off_t)offset);
        if (size < 0)
            return fail_errno(error, "cannot read %s", content->name);
        if (size == 0)
            break;
        Bytes chunk = {buffer, (size_t)size};
        sha256_update(hash_state, chunk);
        if (!cancel_check(cancel, error) || (consume && !consume(context, chunk, error)))
            return false;
        offset += chunk.size;
    }
    Checksum actual = sha256_finish(hash_state);
    if (!g_str_equal(actual.text, content->sha256.text))
        return fail_with_code(error, ERROR_CORRUPT, "%s has the SHA-256 %s, expected %s", content->name,
                              actual.text, content->sha256.text);
    return true;
}
