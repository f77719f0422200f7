/* The WebHDFS REST API of a name node. A URL may contain a delegation token, so none is logged. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/http_client.h"
#include "base/jansson_util.h"
#include "base/log.h"
#include "export/storage/file_verifier.h"
#include "export/storage/hdfs_checksum.h"
#include "export/storage/storage.h"

typedef struct {
    StorageOptions options;
    HttpClient *client;
    const char *delegation_token, *user;
    size_t name_node_count, name_node_index; /* the index of the name node that was last active */
    bool uses_kerberos;                      /* set when a name node returns status 401 */

    long status; /* the last response */
    Buffer body;
} WebHdfsSession;

typedef struct {
    const char *method, *name, *location;
    const char *parameters;        /* each starts with `&`; may be null */
    const StorageContent *content; /* sent to the data node; may be null */
    FileConsumer consume;          /* receives a successful response; null stores it in the session */
    void *context;
} Operation;

static void *open_session(StorageOptions options) {
    WebHdfsSession *session = g_new(WebHdfsSession, 1);
    const char *user = environment_get_value("HADOOP_USER_NAME");
    *session = (WebHdfsSession){.options = options,
                                .client = http_client_new(options.ca_path, options.cancel),
                                .delegation_token = environment_get_value("ROWFOLD_HDFS_TOKEN"),
                                .user = user ? user : g_get_user_name(),
                                .name_node_count = g_strv_length((char **)options.url->authorities)};
    http_client_disable_cleartext_proxy(session->client);
    return session;
}

static void close_session(void *state) {
    WebHdfsSession *session = state;
    http_client_free(session->client);
    buffer_clear(&session->body);
    g_free(session);
}

static json_t *parse_response(WebHdfsSession *session) {
    Bytes body = buffer_get_bytes(&session->body);
    return jansson_check_value_count(body, "", nullptr) ? json_loadb(body.data, body.size, 0, nullptr)
                                                        : nullptr;
}

static ErrorCode classify_exception(const char *exception, long status) {
    static const char *const denied_names[] = {"AccessControlException", "AuthorizationException",
                                               "InvalidToken", "SecurityException", nullptr};
    static const char *const permanent_names[] = {"DSQuotaExceededException",
                                                  "NSQuotaExceededException",
                                                  "QuotaByStorageTypeExceededException",
                                                  "MaxDirectoryItemsExceededException",
                                                  "PathComponentTooLongException",
                                                  "ParentNotDirectoryException",
                                                  nullptr};
    if (!exception)
        return status == 404 ? ERROR_FAILED : http_classify_status(status);
    if (g_str_equal(exception, "FileNotFoundException"))
        return ERROR_NOT_FOUND;
    if (g_strv_contains(denied_names, exception) || status == 401)
        return ERROR_DENIED;
    /* Any other IOException has status 403: a standby, safe mode, or no available data node. */
    return g_strv_contains(permanent_names, exception) || status == 400 ? ERROR_FAILED : ERROR_UNAVAILABLE;
}

/* Converts the session's last response, which came from `url`, to an error. */
static bool fail_with_response(WebHdfsSession *session, const char *url, GError **error) {
    g_autoptr(json_t) response = parse_response(session);
    const json_t *remote_exception = json_object_get(response, "RemoteException");
    const char *exception = json_string_value(json_object_get(remote_exception, "exception"));
    const char *message = json_string_value(json_object_get(remote_exception, "message"));
    g_autofree char *origin = http_get_origin(url);
    ErrorCode code = classify_exception(exception, session->status);
    if (!exception)
        return fail_with_code(error, code, "%s returned HTTP status %ld%s", origin, session->status,
                              session->status == 401 ? "; run kinit, or set ROWFOLD_HDFS_TOKEN" : "");
    g_autofree char *description = g_strdup_printf("%s: %s", exception, message ? message : "");
    g_autofree char *printable = http_sanitize_message(description, session->delegation_token);
    return fail_with_code(error, code, "%s returned %s", origin, printable);
}

static char *format_name_node_url(const WebHdfsSession *session, const Operation *operation) {
    const StorageUrl *url = session->options.url;
    GString *text = g_string_new(url->scheme == STORAGE_SWEBHDFS ? "https://" : "http://");
    g_string_append_printf(text, "%s/webhdfs/v1", url->authorities[session->name_node_index]);
    g_string_append_uri_escaped(text, operation->location, "/", false);
    g_string_append_printf(text, "?op=%s%s", operation->name,
                           operation->parameters ? operation->parameters : "");
    if (session->delegation_token) {
        g_string_append(text, "&delegation=");
        g_string_append_uri_escaped(text, session->delegation_token, nullptr, false);
    } else if (!session->uses_kerberos) {
        g_string_append(text, "&user.name=");
        g_string_append_uri_escaped(text, session->user, nullptr, false);
    }
    return g_string_free(text, false);
}

static bool call_name_node(WebHdfsSession *session, const Operation *operation, GError **error) {
    for (;;) {
        g_autofree char *url = format_name_node_url(session, operation);
        HttpClientRequest request = {.method = operation->method,
                                     .url = url,
                                     .uses_kerberos = session->uses_kerberos,
                                     .content_type =
                                         g_str_equal(operation->method, "PUT") ? HTTP_BINARY_TYPE : nullptr,
                                     .body = BYTES(""),
                                     .consume = operation->consume,
                                     .context = operation->context};
        if (!http_client_send(session->client, &request, &session->status, &session->body, error))
            return false;
        bool is_accepted = session->status == 307 || (session->status == 200 && !operation->content);
        if (session->status != 401 || session->uses_kerberos || session->delegation_token)
            return is_accepted || fail_with_response(session, url, error);
        session->uses_kerberos = true;
    }
}

static bool call_active_name_node(WebHdfsSession *session, const Operation *operation, GError **error) {
    g_autoptr(GString) earlier_errors = g_string_new("");
    for (size_t attempt_count = 1;; attempt_count++) {
        g_autoptr(GError) local_error = nullptr;
        if (call_name_node(session, operation, &local_error))
            return true;
        if (!error_is_retryable(local_error) || attempt_count == session->name_node_count) {
            g_propagate_prefixed_error(error, g_steal_pointer(&local_error), "%s", earlier_errors->str);
            return false;
        }
        g_string_append_printf(earlier_errors, "%s; ", local_error->message);
        session->name_node_index = (session->name_node_index + 1) % session->name_node_count;
    }
}

/* Follows the name node's redirect. The data node receives that URL's token, and no Kerberos ticket. */
static bool call_data_node(WebHdfsSession *session, const Operation *operation, GError **error) {
    g_autofree char *url = http_client_get_header(session->client, "Location");
    g_autofree char *origin = url ? http_get_origin(url) : nullptr;
    if (!origin)
        return fail_with_code(error, ERROR_FAILED, "the name node's redirect has no http or https URL");
    if (session->options.url->scheme == STORAGE_SWEBHDFS && !g_str_has_prefix(origin, "https:"))
        return fail_with_code(error, ERROR_FAILED,
                              "the name node redirects to %s, but swebhdfs requires https", origin);
    const StorageContent *content = operation->content;
    HttpFileBody file = {.descriptor = content ? content->descriptor : -1,
                         .size = content ? content->size : 0};
    HttpClientRequest request = {.method = operation->method,
                                 .url = url,
                                 .content_type = content ? HTTP_BINARY_TYPE : nullptr,
                                 .file = content ? &file : nullptr,
                                 .consume = operation->consume,
                                 .context = operation->context};
    if (!http_client_send(session->client, &request, &session->status, &session->body, error))
        return false;
    return session->status == (content ? 201 : 200) || fail_with_response(session, url, error);
}

static bool run_operation(WebHdfsSession *session, Operation operation, GError **error) {
    log_debug("WebHDFS %s %s", operation.name, operation.location);
    if (!call_active_name_node(session, &operation, error) ||
        (session->status == 307 && !call_data_node(session, &operation, error)))
        return fail_with_prefix(error, "%s of %s failed: ", operation.name, operation.location);
    return true;
}

static bool read_file(void *session, const char *location, uint64_t offset, FileConsumer consume,
                      void *context, GError **error) {
    g_autofree char *parameters = g_strdup_printf("&offset=%" PRIu64, offset);
    return run_operation(session,
                         (Operation){"GET", "OPEN", location, .parameters = parameters, .consume = consume,
                                     .context = context},
                         error);
}

static bool remove_entry(void *session, const char *location, GError **error) {
    return run_operation(session, (Operation){"DELETE", "DELETE", location, .parameters = "&recursive=false"},
                         error);
}

static bool rename_entry(void *state, const char *location, const char *new_location, GError **error) {
    WebHdfsSession *session = state;
    /* Without `renameoptions`, a directory would be moved into an existing `new_location`. */
    g_autofree char *escaped_location = g_uri_escape_string(new_location, "/", false);
    g_autofree char *parameters =
        g_strconcat("&renameoptions=OVERWRITE&destination=", escaped_location, nullptr);
    if (!run_operation(session, (Operation){"PUT", "RENAME", location, .parameters = parameters}, error))
        return false;
    if (session->body.size)
        return fail_with_code(error, ERROR_FAILED,
                              "%s ignores `renameoptions`, as HttpFS does; use the name node's address",
                              session->options.url->text);
    return true;
}

static bool update_verifier(void *verifier, Bytes chunk, GError **) {
    file_verifier_update(verifier, chunk);
    return true;
}

/* Compares checksums. They differ for an intact file in an encryption zone or with erasure coding, so the
 * file is read back before it is rejected. */
static bool verify_file(WebHdfsSession *session, const char *location, const StorageContent *content,
                        GError **error) {
    if (!run_operation(session, (Operation){"GET", "GETFILECHECKSUM", .location = location}, error))
        return false;
    g_autoptr(json_t) response = parse_response(session);
    const char *algorithm = "", *checksum_hex = "";
    json_unpack(response, "{s{ss ss}}", "FileChecksum", "algorithm", &algorithm, "bytes", &checksum_hex);
    bool is_equal;
    if (!hdfs_checksum_compare(content, algorithm, checksum_hex, &is_equal, session->options.cancel, error))
        return false;
    if (is_equal)
        return true;
    g_auto(FileVerifier) verifier = file_verifier_create((ExpectedFile){content->size, &content->sha256});
    if (!read_file(session, location, 0, update_verifier, &verifier, error))
        return false;
    if (!file_verifier_is_valid(&verifier))
        return fail_with_code(error, ERROR_UNAVAILABLE, "%s differs from %s after the upload", location,
                              content->name);
    return true;
}

static bool write_file(void *session, const char *location, const StorageContent *content, GError **error) {
    g_autofree char *suffix = g_strdup_printf("%06x", g_random_int() >> 8);
    g_autofree char *temporary_location = atomic_file_format_temporary_path(location, suffix);
    if (run_operation(session, (Operation){"PUT", "CREATE", temporary_location, .content = content}, error) &&
        (!content->size || verify_file(session, temporary_location, content, error)) &&
        rename_entry(session, temporary_location, location, error))
        return true;
    /* The first error is the cause. */
    (void)remove_entry(session, temporary_location, nullptr);
    return false;
}

static bool list_directory(void *session, const char *location, GPtrArray *entries, GError **error) {
    g_autoptr(GError) local_error = nullptr;
    if (!run_operation(session, (Operation){"GET", "LISTSTATUS", .location = location}, &local_error))
        return error_has_code(local_error, ERROR_NOT_FOUND) || fail_with_cause(error, &local_error);
    g_autoptr(json_t) response = parse_response(session);
    const json_t *statuses = json_object_get(json_object_get(response, "FileStatuses"), "FileStatus");
    if (!json_is_array(statuses))
        return fail_with_code(error, ERROR_FAILED, "LISTSTATUS of %s returned no FileStatus array", location);
    for (size_t i = 0; i < json_array_size(statuses); i++) {
        char *name, *type;
        json_int_t size, milliseconds;
        if (json_unpack(json_array_get(statuses, i), "{ss ss sI sI}", "pathSuffix", &name, "type", &type,
                        "length", &size, "modificationTime", &milliseconds) != 0)
            return fail_with_code(error, ERROR_FAILED, "LISTSTATUS of %s returned an invalid entry",
                                  location);
        if (!*name)
            return fail_with_code(error, ERROR_FAILED, "%s is a file, expected a directory", location);
        storage_entries_add(
            entries,
            (StorageEntry){.name = name,
                           .is_directory = g_str_equal(type, "DIRECTORY"),
                           .size = (uint64_t)size,
                           .modified_time = CLAMP(milliseconds, 0, INT64_MAX / MILLISECOND) * MILLISECOND});
    }
    return true;
}

const StorageDriver WEBHDFS_STORAGE_DRIVER = {.open_session = open_session,
                                              .close_session = close_session,
                                              .read_file = read_file,
                                              .write_file = write_file,
                                              .list_directory = list_directory,
                                              .remove_entry = remove_entry,
                                              .rename_entry = rename_entry};
