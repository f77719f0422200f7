#include "base/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

constexpr size_t READ_SIZE = 256 * KIB;

bool file_write(int descriptor, Bytes bytes, const char *path, GError **error) {
    while (bytes.size) {
        ssize_t written_size = write(descriptor, bytes.data, bytes.size);
        if (written_size < 0 && errno != EINTR)
            return fail_errno(error, "cannot write %s", path);
        bytes = bytes_skip(bytes, (size_t)MAX(written_size, 0));
    }
    return true;
}

bool file_sync(int descriptor, const char *path, GError **error) {
    if (fsync(descriptor) != 0)
        return fail_errno(error, "cannot sync %s", path);
    return true;
}

static bool read_to_end(int descriptor, const char *path, FileConsumer consume, void *context,
                        GError **error) {
    g_autofree char *chunk = g_malloc(READ_SIZE);
    while (true) {
        ssize_t size = read(descriptor, chunk, READ_SIZE);
        if (size == 0)
            return true;
        if (size < 0 && errno != EINTR)
            return fail_errno(error, "cannot read %s", path);
        if (size > 0 && !consume(context, (Bytes){chunk, (size_t)size}, error))
            return false;
    }
}

bool file_read(const char *path, FileConsumer consume, void *context, GError **error) {
    return file_read_from(path, 0, consume, context, error);
}

bool file_read_from(const char *path, uint64_t offset, FileConsumer consume, void *context, GError **error) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return fail_errno(error, "cannot read %s", path);
    bool ok = offset && lseek(descriptor, (off_t)offset, SEEK_SET) < 0
                  ? fail_errno(error, "cannot read %s", path)
                  : read_to_end(descriptor, path, consume, context, error);
    close(descriptor);
    return ok;
}

bool file_read_standard_input(FileConsumer consume, void *context, GError **error) {
    return read_to_end(STDIN_FILENO, "the standard input", consume, context, error);
}
