/* Reads and writes files on a file system, HDFS or S3, and reads them from an HTTP server, through one
 * interface. No function retries: each fails with ERROR_UNAVAILABLE if a retry may succeed. */
#pragma once

#include "config/storage_url.h"
#include "export/storage/storage_content.h"

/* Every member is borrowed, and may be null. */
typedef struct {
    const StorageUrl *url; /* required by the WebHDFS and S3 drivers */
    const char *token;     /* bearer token of the HTTP driver */
    const char *ca_path;   /* certificates to trust instead of the system's */
    CancelToken *cancel;
} StorageOptions;

typedef struct {
    char *name;
    bool is_directory;
    uint64_t size;         /* in bytes */
    int64_t modified_time; /* by the server's clock; 0 for a directory on S3 */
} StorageEntry;

/* Appends a copy of `entry`. For the drivers' list_directory. */
void storage_entries_add(GPtrArray *entries, StorageEntry entry);

/* Returns null if the result of storage_list_directory has no entry called `name`. */
const StorageEntry *storage_entries_find(const GPtrArray *entries, const char *name);

/* `session` is the result of `open_session`. The storage_ function of the same name documents each member. */
typedef struct {
    void *(*open_session)(StorageOptions options);
    void (*close_session)(void *session);
    bool (*read_file)(void *session, const char *location, uint64_t offset, FileConsumer consume,
                      void *context, GError **error);

    /* Null in a read-only driver. */
    bool (*write_file)(void *session, const char *location, const StorageContent *content, GError **error);
    bool (*list_directory)(void *session, const char *location, GPtrArray *entries, GError **error);
    bool (*remove_entry)(void *session, const char *location, GError **error);

    /* A writable driver has either `rename_entry` or the upload functions. */
    bool (*rename_entry)(void *session, const char *location, const char *new_location, GError **error);
    char *(*begin_upload)(void *session, const char *location, GError **error);
    char *(*write_upload)(void *session, const char *location, const char *upload_id,
                          const StorageContent *content, GError **error);
    char *(*resume_upload)(void *session, const char *location, const char *upload_id, uint64_t size,
                           GError **error);
    bool (*commit_upload)(void *session, const char *location, const char *upload_id,
                          const char *commit_token, GError **error);
    bool (*abort_uploads)(void *session, const char *location, const char *upload_id, GError **error);
} StorageDriver;

extern const StorageDriver POSIX_STORAGE_DRIVER;   /* a location is a path */
extern const StorageDriver HTTP_STORAGE_DRIVER;    /* a location is a URL; read-only */
extern const StorageDriver WEBHDFS_STORAGE_DRIVER; /* a location is an absolute path */
extern const StorageDriver S3_STORAGE_DRIVER;      /* a location is a slash and an object key */

/* The locations of `url` start with `url->path`. */
const StorageDriver *storage_get_driver(const StorageUrl *url);

/* A session of one driver. Not thread-safe. */
typedef struct Storage Storage;

Storage *storage_new(const StorageDriver *driver, StorageOptions options);
void storage_free(Storage *storage);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Storage, storage_free)

/* Passes the file at `location` to `consume`, starting at byte `offset`. Fails with ERROR_NOT_FOUND if it is
 * absent. */
[[nodiscard]] bool storage_read_file(Storage *storage, const char *location, uint64_t offset,
                                     FileConsumer consume, void *context, GError **error);

/* Creates or replaces `location` atomically, with any missing parents, after verifying the checksum. A killed
 * process may leave a temporary sibling, which atomic_file_get_target_name recognizes. Fails with
 * ERROR_CORRUPT if `content` does not have its declared checksum. */
[[nodiscard]] bool storage_write_file(Storage *storage, const char *location, const StorageContent *content,
                                      GError **error);
[[nodiscard]] bool storage_write_bytes(Storage *storage, const char *location, Bytes bytes, GError **error);

/* Returns each StorageEntry, sorted by name, or an empty array if `location` is absent. */
GPtrArray *storage_list_directory(Storage *storage, const char *location, GError **error);

/* Removes a file or an empty directory. Succeeds if `location` is absent. */
[[nodiscard]] bool storage_remove_entry(Storage *storage, const char *location, GError **error);

/* Like storage_remove_entry, but does nothing on S3, where a directory is only a prefix of keys. */
[[nodiscard]] bool storage_remove_directory(Storage *storage, const char *location, GError **error);

/* Whether the driver has storage_rename_entry rather than the upload functions. */
bool storage_can_rename(const Storage *storage);

/* As rename(2): atomic, replaces a file or an empty directory, and fails if `new_location` is a directory
 * with entries, with ERROR_BUSY or ERROR_UNAVAILABLE. Fails with ERROR_NOT_FOUND if `location` is absent. */
[[nodiscard]] bool storage_rename_entry(Storage *storage, const char *location, const char *new_location,
                                        GError **error);

/* An upload is invisible until it is committed, and outlives the process. These functions fail with
 * ERROR_NOT_FOUND if `upload_id` was committed or aborted. The caller frees each returned string. */

/* Returns the upload id. */
char *storage_begin_upload(Storage *storage, const char *location, GError **error);

/* Sends and verifies all of `content`, and returns the commit token. */
char *storage_write_upload(Storage *storage, const char *location, const char *upload_id,
                           const StorageContent *content, GError **error);

/* Returns the commit token of an earlier storage_write_upload. Fails with ERROR_NOT_FOUND unless the server
 * has all `size` bytes. */
char *storage_resume_upload(Storage *storage, const char *location, const char *upload_id, uint64_t size,
                            GError **error);
[[nodiscard]] bool storage_commit_upload(Storage *storage, const char *location, const char *upload_id,
                                         const char *commit_token, GError **error);

/* Aborts `upload_id`, or every upload to `location` if that is null. Succeeds if there is none. */
[[nodiscard]] bool storage_abort_uploads(Storage *storage, const char *location, const char *upload_id,
                                         GError **error);
