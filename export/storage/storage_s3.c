/* Objects and multipart uploads on S3. A commit token is the body of CompleteMultipartUpload. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/vector.h"
#include "export/storage/s3_client.h"

/* A chunk is a part of a multipart upload. A file of one chunk is sent with its known checksum, unhashed. */
constexpr uint64_t MIN_CHUNK_SIZE = 128 * MIB;
constexpr uint64_t MAX_CHUNK_COUNT = 10'000;

#define COMMIT_TOKEN_START "<CompleteMultipartUpload>"
#define COMMIT_TOKEN_END "</CompleteMultipartUpload>"

typedef struct {
    S3Client *client;
    CancelToken *cancel;
} S3Session;

static void *open_session(StorageOptions options) {
    S3Session *session = g_new(S3Session, 1);
    *session = (S3Session){.client = s3_client_new(options), .cancel = options.cancel};
    return session;
}

static void close_session(void *state) {
    S3Session *session = state;
    s3_client_free(session->client);
    g_free(session);
}

/* Appends `name=value` to the query, unless `value` is empty. */
static void append_parameter(GString *query, const char *name, const char *value) {
    if (!*value)
        return;
    g_string_append_printf(query, "%s%s=", query->len ? "&" : "", name);
    g_string_append_uri_escaped(query, value, nullptr, false);
}

/* `value` may be empty. `name` must sort before `uploadId`. */
static char *format_upload_query(const char *name, const char *value, const char *upload_id) {
    GString *query = g_string_new("");
    append_parameter(query, name, value);
    append_parameter(query, "uploadId", upload_id);
    return g_string_free(query, false);
}

/* Replaces `*marker` by the child `name` of `page`, or by null after the last page. */
static bool advance_page(const XmlElement *page, const char *name, char **marker, GError **error) {
    bool is_truncated = g_str_equal(xml_get_child_text(page, "IsTruncated"), "true");
    const char *next_marker = xml_get_child_text(page, name);
    if (is_truncated && (!*next_marker || g_str_equal(next_marker, *marker)))
        return fail_with_code(error, ERROR_FAILED, "a truncated %s has no new %s", page->name, name);
    g_free(*marker);
    *marker = is_truncated ? g_strdup(next_marker) : nullptr;
    return true;
}

static bool read_file(void *state, const char *location, uint64_t offset, FileConsumer consume, void *context,
                      GError **error) {
    const S3Session *session = state;
    g_autofree char *range = offset ? g_strdup_printf("Range: bytes=%" PRIu64 "-", offset) : nullptr;
    S3Request request = {"GetObject",       "GET", location, .extra_header = range, .consume = consume,
                         .context = context};
    return s3_client_send(session->client, &request, error);
}

static bool remove_entry(void *state, const char *location, GError **error) {
    const S3Session *session = state;
    g_autoptr(GError) local_error = nullptr;
    if (s3_client_send(session->client, &(S3Request){"DeleteObject", "DELETE", .location = location},
                       &local_error))
        return true;
    return error_has_code(local_error, ERROR_NOT_FOUND) || fail_with_cause(error, &local_error);
}

/* Adds `item` if it is an object or a common prefix below `prefix`. Its key is form-encoded. */
static void add_listed_item(GPtrArray *entries, const XmlElement *item, const char *prefix) {
    StorageEntry entry = {.is_directory = g_str_equal(item->name, "CommonPrefixes")};
    g_autofree char *encoded_key = g_strdup(xml_get_child_text(item, entry.is_directory ? "Prefix" : "Key"));
    g_autofree char *key = g_uri_unescape_string(g_strdelimit(encoded_key, "+", ' '), nullptr);
    if (!key || !g_str_has_prefix(key, prefix))
        return;
    entry.name = key + strlen(prefix);
    entry.name[strcspn(entry.name, "/")] = '\0';
    entry.size = g_ascii_strtoull(xml_get_child_text(item, "Size"), nullptr, 10);
    if (!clock_parse_time(xml_get_child_text(item, "LastModified"), &entry.modified_time))
        entry.modified_time = 0;
    /* An empty name is the marker object of the directory itself. */
    if (*entry.name)
        storage_entries_add(entries, entry);
}

static bool list_directory(void *state, const char *location, GPtrArray *entries, GError **error) {
    const S3Session *session = state;
    g_autofree char *prefix = g_strconcat(location + 1, "/", nullptr);
    for (g_autofree char *marker = g_strdup(""); marker;) {
        g_autoptr(GString) query = g_string_new("");
        append_parameter(query, "continuation-token", marker);
        append_parameter(query, "delimiter", "/");
        g_string_append(query, "&encoding-type=url&list-type=2");
        append_parameter(query, "prefix", prefix);
        g_autoptr(XmlElement) page = s3_client_request_xml(
            session->client, &(S3Request){"ListObjectsV2", "GET", "/", .query = query->str},
            "ListBucketResult", error);
        if (!page || !advance_page(page, "NextContinuationToken", &marker, error))
            return false;
        for (guint i = 0; i < page->children->len; i++)
            add_listed_item(entries, page->children->pdata[i], prefix);
    }
    return true;
}

/* Sends `request`, whose body is a range of `content`. If the server rejects the checksum although `content`
 * is intact, the data was damaged in transit and a retry may succeed. */
static bool send_content(const S3Session *session, const S3Request *request, const StorageContent *content,
                         GError **error) {
    g_autoptr(GError) local_error = nullptr;
    if (s3_client_send(session->client, request, &local_error))
        return true;
    if (!error_has_code(local_error, ERROR_CORRUPT))
        return fail_with_cause(error, &local_error);
    if (!storage_content_verify(content, nullptr, nullptr, session->cancel, error))
        return false;
    return fail_with_code(error, ERROR_UNAVAILABLE, "%s", local_error->message);
}

static char *begin_upload(void *state, const char *location, GError **error) {
    const S3Session *session = state;
    S3Request request = {"CreateMultipartUpload", "POST", location, "uploads=", .body = ""};
    g_autoptr(XmlElement) response =
        s3_client_request_xml(session->client, &request, "InitiateMultipartUploadResult", error);
    const char *upload_id = xml_get_child_text(response, "UploadId");
    if (response && !*upload_id)
        error_set(error, ERROR_FAILED, "CreateMultipartUpload of %s returned no UploadId", location);
    return *upload_id ? g_strdup(upload_id) : nullptr;
}

static void append_chunk_element(GString *commit_token, const char *number, const char *etag) {
    g_autofree char *element =
        g_markup_printf_escaped("<Part><PartNumber>%s</PartNumber><ETag>%s</ETag></Part>", number, etag);
    g_string_append(commit_token, element);
}

typedef struct {
    uint64_t chunk_size, total_size, offset;
    Sha256 *state;
    VECTOR(Checksum) checksums;
} ChunkHasher;

static bool hash_chunks(void *context, Bytes bytes, GError **) {
    ChunkHasher *hasher = context;
    while (bytes.size) {
        if (!hasher->state)
            hasher->state = sha256_new();
        size_t size = MIN(bytes.size, hasher->chunk_size - hasher->offset % hasher->chunk_size);
        sha256_update(hasher->state, (Bytes){bytes.data, size});
        bytes = bytes_skip(bytes, size);
        hasher->offset += size;
        if (hasher->offset % hasher->chunk_size == 0 || hasher->offset == hasher->total_size) {
            vector_append(&hasher->checksums, sha256_finish(hasher->state));
            g_clear_pointer(&hasher->state, EVP_MD_CTX_free);
        }
    }
    return true;
}

/* Returns the checksum of each chunk of `content`. The caller frees the array. */
static Checksum *compute_chunk_checksums(const StorageContent *content, uint64_t chunk_size,
                                         CancelToken *cancel, GError **error) {
    if (content->size <= chunk_size)
        return g_memdup2(&content->sha256, sizeof content->sha256);
    ChunkHasher hasher = {.chunk_size = chunk_size, .total_size = content->size};
    if (!storage_content_verify(content, hash_chunks, &hasher, cancel, error))
        vector_clear(&hasher.checksums);
    EVP_MD_CTX_free(hasher.state);
    return hasher.checksums.items;
}

static char *write_upload(void *state, const char *location, const char *upload_id,
                          const StorageContent *content, GError **error) {
    const S3Session *session = state;
    uint64_t chunk_size = MAX(MIN_CHUNK_SIZE, content->size / MAX_CHUNK_COUNT + 1);
    g_autofree Checksum *checksums = compute_chunk_checksums(content, chunk_size, session->cancel, error);
    if (!checksums)
        return nullptr;
    g_autoptr(GString) commit_token = g_string_new(COMMIT_TOKEN_START);
    for (size_t i = 0; i == 0 || i * chunk_size < content->size; i++) {
        g_autofree char *number = g_strdup_printf("%zu", i + 1);
        g_autofree char *query = format_upload_query("partNumber", number, upload_id);
        HttpFileBody file = {content->descriptor, i * chunk_size,
                             MIN(chunk_size, content->size - i * chunk_size)};
        S3Request request = {"UploadPart", "PUT",         location,
                             query,        .file = &file, .file_sha256 = &checksums[i]};
        if (!send_content(session, &request, content, error))
            return nullptr;
        g_autofree char *etag = s3_client_get_etag(session->client);
        if (!etag) {
            error_set(error, ERROR_FAILED, "UploadPart %s of %s returned no ETag", number, location);
            return nullptr;
        }
        append_chunk_element(commit_token, number, etag);
    }
    return g_strconcat(commit_token->str, COMMIT_TOKEN_END, nullptr);
}

static char *resume_upload(void *state, const char *location, const char *upload_id, uint64_t size,
                           GError **error) {
    const S3Session *session = state;
    g_autoptr(GString) commit_token = g_string_new(COMMIT_TOKEN_START);
    uint64_t uploaded_size = 0;
    for (g_autofree char *marker = g_strdup(""); marker;) {
        g_autofree char *query = format_upload_query("part-number-marker", marker, upload_id);
        g_autoptr(XmlElement) page =
            s3_client_request_xml(session->client, &(S3Request){"ListParts", "GET", location, .query = query},
                                  "ListPartsResult", error);
        if (!page || !advance_page(page, "NextPartNumberMarker", &marker, error))
            return nullptr;
        for (guint i = 0; i < page->children->len; i++) {
            const XmlElement *chunk = page->children->pdata[i];
            if (!g_str_equal(chunk->name, "Part"))
                continue;
            uploaded_size += g_ascii_strtoull(xml_get_child_text(chunk, "Size"), nullptr, 10);
            append_chunk_element(commit_token, xml_get_child_text(chunk, "PartNumber"),
                                 xml_get_child_text(chunk, "ETag"));
        }
    }
    if (uploaded_size == size && size)
        return g_strconcat(commit_token->str, COMMIT_TOKEN_END, nullptr);
    error_set(error, ERROR_NOT_FOUND, "the upload of %s has %" PRIu64 " bytes, expected %" PRIu64, location,
              uploaded_size, size);
    return nullptr;
}

static bool commit_upload(void *state, const char *location, const char *upload_id, const char *commit_token,
                          GError **error) {
    const S3Session *session = state;
    g_autofree char *query = format_upload_query("", "", upload_id);
    S3Request request = {"CompleteMultipartUpload", "POST", location, query, .body = commit_token};
    g_autoptr(XmlElement) response =
        s3_client_request_xml(session->client, &request, "CompleteMultipartUploadResult", error);
    return response != nullptr;
}

static bool abort_upload(const S3Session *session, const char *location, const char *upload_id,
                         GError **error) {
    /* Without an upload id, the request would delete the object. */
    g_assert(*upload_id);
    g_autofree char *query = format_upload_query("", "", upload_id);
    g_autoptr(GError) local_error = nullptr;
    if (s3_client_send(session->client,
                       &(S3Request){"AbortMultipartUpload", "DELETE", location, .query = query},
                       &local_error))
        return true;
    return error_has_code(local_error, ERROR_NOT_FOUND) || fail_with_cause(error, &local_error);
}

static bool abort_uploads(void *state, const char *location, const char *upload_id, GError **error) {
    const S3Session *session = state;
    if (upload_id)
        return abort_upload(session, location, upload_id, error);
    /* Reads one page, which is 1,000 uploads of this key. */
    g_autoptr(GString) query = g_string_new("");
    append_parameter(query, "prefix", location + 1);
    g_string_append(query, "&uploads=");
    g_autoptr(XmlElement) page = s3_client_request_xml(
        session->client, &(S3Request){"ListMultipartUploads", "GET", "/", .query = query->str},
        "ListMultipartUploadsResult", error);
    for (guint i = 0; page && i < page->children->len; i++) {
        const XmlElement *upload = page->children->pdata[i];
        const char *listed_id = xml_get_child_text(upload, "UploadId");
        if (*listed_id && g_str_equal(xml_get_child_text(upload, "Key"), location + 1) &&
            !abort_upload(session, location, listed_id, error))
            return false;
    }
    return page != nullptr;
}

static bool write_file(void *session, const char *location, const StorageContent *content, GError **error) {
    if (content->size <= MIN_CHUNK_SIZE) {
        HttpFileBody file = {.descriptor = content->descriptor, .size = content->size};
        S3Request request = {"PutObject", "PUT", location, .file = &file, .file_sha256 = &content->sha256};
        return send_content(session, &request, content, error);
    }
    g_autofree char *upload_id = begin_upload(session, location, error);
    if (!upload_id)
        return false;
    g_autofree char *commit_token = write_upload(session, location, upload_id, content, error);
    if (commit_token && commit_upload(session, location, upload_id, commit_token, error))
        return true;
    /* The first error is the cause. */
    (void)abort_upload(session, location, upload_id, nullptr);
    return false;
}

const StorageDriver S3_STORAGE_DRIVER = {.open_session = open_session,
                                         .close_session = close_session,
                                         .read_file = read_file,
                                         .write_file = write_file,
                                         .list_directory = list_directory,
                                         .remove_entry = remove_entry,
                                         .begin_upload = begin_upload,
                                         .write_upload = write_upload,
                                         .resume_upload = resume_upload,
                                         .commit_upload = commit_upload,
                                         .abort_uploads = abort_uploads};
