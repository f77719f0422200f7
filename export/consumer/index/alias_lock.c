#include "export/consumer/index/alias_lock.h"

#include "base/directory.h"
#include "base/log.h"
#include "base/retry.h"

static char *get_lock_path(const IndexRequest *request, const char *cluster_url, const char *extension) {
    Checksum url_hash = sha256_hash_bytes(bytes_from_string(cluster_url));
    g_autofree char *suffix = g_strdup_printf(".%.16s.%s", url_hash.text, extension);
    return index_request_get_path(request, request->alias, suffix);
}

static bool create_lock_directory(const IndexRequest *request, GError **error) {
    g_autofree char *directory = g_build_filename(request->config->data_dir, "index", nullptr);
    return directory_create(directory, error);
}

bool alias_lock_acquire(const IndexRequest *request, const char *cluster_url, int64_t timeout,
                        FileLock **lock, GError **error) {
    g_autofree char *path = get_lock_path(request, cluster_url, "lock");
    for (Retry retry = retry_create_for_lock(timeout);;) {
        g_autoptr(GError) lock_error = nullptr;
        if (create_lock_directory(request, &lock_error))
            *lock = file_lock_try_acquire(path, &lock_error);
        if (*lock)
            return true;
        if (!error_has_code(lock_error, ERROR_BUSY)) {
            log_warning("continuing without a lock, so run only one `index` for `%s`: %s", request->alias,
                        error_get_message(lock_error));
            return true;
        }
        g_clear_error(&lock_error);
        error_set(&lock_error, ERROR_BUSY,
                  "another `rowfold index`, or `rowfold serve`, is writing to `%s`; stop it first",
                  request->alias);
        if (!retry_wait(&retry, &lock_error, request->cancel, error))
            return false;
    }
}

FileLock *alias_lock_acquire_handover(const IndexRequest *request, const char *cluster_url, GError **error) {
    g_autofree char *path = get_lock_path(request, cluster_url, "handover");
    return create_lock_directory(request, error) ? file_lock_acquire(path, request->cancel, error) : nullptr;
}

bool alias_lock_is_handover_requested(const IndexRequest *request, const char *cluster_url) {
    g_autofree char *path = get_lock_path(request, cluster_url, "handover");
    g_autoptr(GError) lock_error = nullptr;
    FileLock *lock = file_lock_try_acquire(path, &lock_error);
    g_clear_pointer(&lock, file_lock_free);
    return error_has_code(lock_error, ERROR_BUSY);
}
