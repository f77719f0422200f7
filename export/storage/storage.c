#include "export/storage/storage.h"

struct Storage {
    const StorageDriver *driver;
    void *session;
};

Storage *storage_new(const StorageDriver *driver, StorageOptions options) {
    Storage *storage = g_new(Storage, 1);
    *storage = (Storage){.driver = driver, .session = driver->open_session(options)};
    return storage;
}

void storage_free(Storage *storage) {
    storage->driver->close_session(storage->session);
    g_free(storage);
}

bool storage_read_file(Storage *storage, const char *location, uint64_t offset, FileConsumer consume,
                       void *context, GError **error) {
    g_assert(location && consume);
    return storage->driver->read_file(storage->session, location, offset, consume, context, error);
}

const StorageDriver *storage_get_driver(const StorageUrl *url) {
    static const StorageDriver *const DRIVERS[] = {[STORAGE_POSIX] = &POSIX_STORAGE_DRIVER,
                                                   [STORAGE_S3] = &S3_STORAGE_DRIVER,
                                                   [STORAGE_WEBHDFS] = &WEBHDFS_STORAGE_DRIVER,
                                                   [STORAGE_SWEBHDFS] = &WEBHDFS_STORAGE_DRIVER};
    return DRIVERS[url->scheme];
}

bool storage_write_file(Storage *storage, const char *location, const StorageContent *content,
                        GError **error) {
    g_assert(!content->hash_state);
    return storage->driver->write_file(storage->session, location, content, error);
}

bool storage_write_bytes(Storage *storage, const char *location, Bytes bytes, GError **error) {
    g_autoptr(StorageContent) content = storage_content_create(nullptr, error);
    if (!content || !storage_content_append(content, bytes, error))
        return false;
    storage_content_finish(content);
    return storage_write_file(storage, location, content, error);
}

static void free_entry(void *pointer) {
    StorageEntry *entry = pointer;
    g_free(entry->name);
    g_free(entry);
}

static int compare_entry_names(const void *a, const void *b) {
    return strcmp((*(StorageEntry *const *)a)->name, (*(StorageEntry *const *)b)->name);
}

void storage_entries_add(GPtrArray *entries, StorageEntry entry) {
    entry.name = g_strdup(entry.name);
    g_ptr_array_add(entries, g_memdup2(&entry, sizeof entry));
}

const StorageEntry *storage_entries_find(const GPtrArray *entries, const char *name) {
    if (!entries->len)
        return nullptr;
    const StorageEntry *key = &(StorageEntry){.name = (char *)name};
    StorageEntry *const *match =
        bsearch(&key, entries->pdata, entries->len, sizeof(void *), compare_entry_names);
    return match ? *match : nullptr;
}

GPtrArray *storage_list_directory(Storage *storage, const char *location, GError **error) {
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(free_entry);
    if (!storage->driver->list_directory(storage->session, location, entries, error))
        return nullptr;
    g_ptr_array_sort(entries, compare_entry_names);
    return g_steal_pointer(&entries);
}

bool storage_remove_entry(Storage *storage, const char *location, GError **error) {
    return storage->driver->remove_entry(storage->session, location, error);
}

bool storage_remove_directory(Storage *storage, const char *location, GError **error) {
    return !storage_can_rename(storage) || storage_remove_entry(storage, location, error);
}

bool storage_can_rename(const Storage *storage) {
    return storage->driver->rename_entry != nullptr;
}

bool storage_rename_entry(Storage *storage, const char *location, const char *new_location, GError **error) {
    return storage->driver->rename_entry(storage->session, location, new_location, error);
}

char *storage_begin_upload(Storage *storage, const char *location, GError **error) {
    return storage->driver->begin_upload(storage->session, location, error);
}

char *storage_write_upload(Storage *storage, const char *location, const char *upload_id,
                           const StorageContent *content, GError **error) {
    g_assert(!content->hash_state);
    return storage->driver->write_upload(storage->session, location, upload_id, content, error);
}

char *storage_resume_upload(Storage *storage, const char *location, const char *upload_id, uint64_t size,
                            GError **error) {
    return storage->driver->resume_upload(storage->session, location, upload_id, size, error);
}

bool storage_commit_upload(Storage *storage, const char *location, const char *upload_id,
                           const char *commit_token, GError **error) {
    return storage->driver->commit_upload(storage->session, location, upload_id, commit_token, error);
}

bool storage_abort_uploads(Storage *storage, const char *location, const char *upload_id, GError **error) {
    return storage->driver->abort_uploads(storage->session, location, upload_id, error);
}
