#include "base/http_client.h"

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <unistd.h>

#include "base/bounded_read.h"

constexpr long CONNECT_TIMEOUT_SECONDS = 10;
constexpr long GET_STALL_TIMEOUT_SECONDS = 30;
constexpr long SEND_STALL_TIMEOUT_SECONDS = 120;
constexpr size_t MAX_RESPONSE_SIZE = 256 * MIB;
constexpr int MAX_MESSAGE_LENGTH = 500;

struct HttpClient {
    CURL *curl;
    CancelToken *cancel;
    char error_buffer[CURL_ERROR_SIZE];
    bool is_cleartext_proxy_disabled;

    FileConsumer consume; /* the state of the current GET */
    void *context;
    GError *consumer_error;
    uint64_t offset, skipped_size;
};

static long get_response_status(const HttpClient *client) {
    long status = 0;
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static bool is_success(const HttpClient *client, long status) {
    return status == 200 || (status == 206 && client->offset);
}

static size_t consume_response_chunk(char *data, size_t, size_t size, void *argument) {
    HttpClient *client = argument;
    long status = get_response_status(client);
    size_t skip_size = status == 200 ? (size_t)MIN(client->offset - client->skipped_size, size) : 0;
    client->skipped_size += skip_size;
    if (!is_success(client, status))
        return 0;
    Bytes chunk = {data + skip_size, size - skip_size};
    return client->consume(client->context, chunk, &client->consumer_error) ? size : 0;
}

static int is_transfer_cancelled(void *cancel, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return cancel_is_requested(cancel);
}

static void init_libcurl(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

HttpClient *http_client_new(const char *ca_path, CancelToken *cancel) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_libcurl);
    HttpClient *client = g_new0(HttpClient, 1);
    CURL *curl = client->curl = curl_easy_init();
    if (!curl)
        g_error("cannot initialize libcurl");
    client->cancel = cancel;
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "rowfold/" ROWFOLD_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->error_buffer);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, GET_STALL_TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)(256 * KIB));
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)(512 * KIB));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, consume_response_chunk);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, client);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_transfer_cancelled);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, cancel);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (ca_path) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, ca_path);
        curl_easy_setopt(curl, CURLOPT_CAPATH, (const char *)nullptr);
    }
    return client;
}

void http_client_free(HttpClient *client) {
    curl_easy_cleanup(client->curl);
    g_free(client);
}

ErrorCode http_classify_status(long status) {
    if (status == 401 || status == 403)
        return ERROR_DENIED;
    if (status == 404)
        return ERROR_NOT_FOUND;
    return status == 429 || status >= 500 ? ERROR_UNAVAILABLE : ERROR_FAILED;
}

static ErrorCode classify_curl_error(CURLcode code) {
    bool is_retryable = code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_CONNECT ||
                        code == CURLE_OPERATION_TIMEDOUT || code == CURLE_PARTIAL_FILE ||
                        code == CURLE_GOT_NOTHING || code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR ||
                        code == CURLE_SSL_CONNECT_ERROR || code == CURLE_HTTP2 || code == CURLE_HTTP2_STREAM;
    return is_retryable ? ERROR_UNAVAILABLE : ERROR_FAILED;
}

static const char *get_curl_message(const HttpClient *client, CURLcode code) {
    return *client->error_buffer ? client->error_buffer : curl_easy_strerror(code);
}

void http_client_disable_cleartext_proxy(HttpClient *client) {
    client->is_cleartext_proxy_disabled = true;
}

static void set_url(HttpClient *client, const char *url, const char *origin, bool has_credentials) {
    bool is_direct =
        (has_credentials || client->is_cleartext_proxy_disabled) && g_str_has_prefix(origin, "http:");
    curl_easy_setopt(client->curl, CURLOPT_PROXY, is_direct ? "" : nullptr);
    curl_easy_setopt(client->curl, CURLOPT_URL, url);
}

bool http_client_get(HttpClient *client, const char *url, const char *token, FileConsumer consume,
                     void *context, GError **error) {
    return http_client_get_from(client, url, token, 0, consume, context, error);
}

bool http_client_get_from(HttpClient *client, const char *url, const char *token, uint64_t offset,
                          FileConsumer consume, void *context, GError **error) {
    g_autofree char *origin = http_get_origin(url);
    if (!origin)
        return fail_with_code(error, ERROR_FAILED, "`%s` is not an http or https URL", url);
    client->consume = consume;
    client->context = context;
    set_url(client, url, origin, token != nullptr);
    curl_easy_setopt(client->curl, CURLOPT_XOAUTH2_BEARER, token);
    client->offset = offset;
    client->skipped_size = 0;
    g_autofree char *range = offset ? g_strdup_printf("%" PRIu64 "-", offset) : nullptr;
    curl_easy_setopt(client->curl, CURLOPT_RANGE, range);
    CURLcode code = curl_easy_perform(client->curl);
    curl_easy_setopt(client->curl, CURLOPT_RANGE, (const char *)nullptr);
    long status = get_response_status(client);
    if (client->consumer_error)
        return fail_with_cause(error, &client->consumer_error);
    if (!cancel_check(client->cancel, error))
        return false;
    if (status && !is_success(client, status))
        return fail_with_code(error, http_classify_status(status), "%s returned HTTP status %ld", url,
                              status);
    if (code != CURLE_OK)
        return fail_with_code(error, classify_curl_error(code), "cannot get %s: %s", url,
                              get_curl_message(client, code));
    return true;
}

/* The state of one http_client_send. */
typedef struct {
    HttpClient *client;
    const HttpClientRequest *request;
    BoundedSink sink;
    uint64_t sent_size; /* of `request->file` */
    GError *error;      /* from reading `request->file`, or from `request->consume` */
} Exchange;

static size_t receive_response_chunk(char *data, size_t, size_t size, void *argument) {
    Exchange *exchange = argument;
    const HttpClientRequest *request = exchange->request;
    if (request->consume && get_response_status(exchange->client) / 100 == 2)
        return request->consume(request->context, (Bytes){data, size}, &exchange->error) ? size : 0;
    /* http_client_send reports the resulting CURLE_WRITE_ERROR. */
    return bounded_sink_append(&exchange->sink, (Bytes){data, size}, nullptr) ? size : 0;
}

static size_t read_file_chunk(char *buffer, size_t, size_t capacity, void *argument) {
    Exchange *exchange = argument;
    const HttpFileBody *file = exchange->request->file;
    size_t requested_size = MIN(capacity, file->size - exchange->sent_size);
    ssize_t size =
        pread(file->descriptor, buffer, requested_size, (off_t)(file->offset + exchange->sent_size));
    if (size < 0 || (size == 0 && requested_size)) {
        error_set(&exchange->error, ERROR_FAILED, "cannot read the file to upload: %s",
                  size < 0 ? g_strerror(errno) : "it is truncated");
        return CURL_READFUNC_ABORT;
    }
    exchange->sent_size += (uint64_t)size;
    return (size_t)size;
}

/* libcurl rewinds the body when a reused connection turns out to be closed. The origin is always SEEK_SET. */
static int seek_file(void *argument, curl_off_t offset, int) {
    Exchange *exchange = argument;
    exchange->sent_size = (uint64_t)offset;
    return CURL_SEEKFUNC_OK;
}

static void set_authentication_options(CURL *curl, const HttpClientRequest *request) {
    const char *signature_scope = request ? request->signature_scope : nullptr;
    unsigned long scheme = !request                 ? CURLAUTH_BEARER
                           : request->uses_kerberos ? CURLAUTH_NEGOTIATE
                           : signature_scope        ? CURLAUTH_AWS_SIGV4
                                                    : CURLAUTH_BASIC;
    /* SPNEGO ignores the user name, but libcurl authenticates only if one is set. */
    const char *user = !request ? nullptr : request->uses_kerberos ? "" : request->user;
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, signature_scope);
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, scheme);
    curl_easy_setopt(curl, CURLOPT_USERNAME, user);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, user ? request->password : nullptr);
}

static void set_body_options(CURL *curl, Exchange *exchange) {
    const HttpClientRequest *request = exchange ? exchange->request : nullptr;
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, (const char *)nullptr);
    curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, read_file_chunk);
    curl_easy_setopt(curl, CURLOPT_READDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, seek_file);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, exchange);
    if (request && request->file) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->file->size);
    } else if (request && request->content_type) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body.data ? request->body.data : "");
    }
}

/* Sets the options in which `exchange` differs from http_client_get. A null `exchange` restores them. */
static void set_request_options(HttpClient *client, Exchange *exchange, struct curl_slist *headers) {
    CURL *curl = client->curl;
    const HttpClientRequest *request = exchange ? exchange->request : nullptr;
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request ? request->method : nullptr);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME,
                     request ? SEND_STALL_TIMEOUT_SECONDS : GET_STALL_TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, request ? receive_response_chunk : consume_response_chunk);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, request ? (void *)exchange : client);
    set_authentication_options(curl, request);
    set_body_options(curl, exchange);
}

static struct curl_slist *build_header_list(const HttpClientRequest *request) {
    struct curl_slist *headers = nullptr;
    if (request->content_type) {
        g_autofree char *header = g_strconcat("Content-Type: ", request->content_type, nullptr);
        headers = curl_slist_append(headers, header);
    }
    for (const char *const *header = request->headers; header && *header; header++)
        headers = curl_slist_append(headers, *header);
    return headers;
}

bool http_client_send(HttpClient *client, const HttpClientRequest *request, long *status,
                      Buffer *response_body, GError **error) {
    g_autofree char *origin = http_get_origin(request->url);
    if (!origin)
        return fail_with_code(error, ERROR_FAILED, "`%.*s` is not an http or https URL",
                              (int)strcspn(request->url, "?"), request->url);
    struct curl_slist *headers = build_header_list(request);
    response_body->size = 0;
    set_url(client, request->url, origin, request->user != nullptr);
    curl_easy_setopt(client->curl, CURLOPT_XOAUTH2_BEARER, (const char *)nullptr);
    Exchange exchange = {.client = client,
                         .request = request,
                         .sink = {.name = origin, .max_size = MAX_RESPONSE_SIZE, .content = response_body}};
    set_request_options(client, &exchange, headers);
    CURLcode code = curl_easy_perform(client->curl);
    *status = get_response_status(client);
    set_request_options(client, nullptr, nullptr);
    curl_slist_free_all(headers);
    if (exchange.error)
        return fail_with_cause(error, &exchange.error);
    if (code == CURLE_WRITE_ERROR)
        return fail_with_code(error, ERROR_TOO_LARGE, "the response from %s is larger than %zu MiB", origin,
                              MAX_RESPONSE_SIZE / MIB);
    /* A server may reject a request and close the connection before the body is sent. */
    if (code == CURLE_OK || *status >= 400)
        return true;
    if (!cancel_check(client->cancel, error))
        return false;
    return fail_with_code(error, classify_curl_error(code), "no response from %s: %s", origin,
                          get_curl_message(client, code));
}

char *http_client_get_header(HttpClient *client, const char *name) {
    struct curl_header *header;
    CURLHcode code = curl_easy_header(client->curl, name, 0, CURLH_HEADER, -1, &header);
    return code == CURLHE_OK ? g_strdup(header->value) : nullptr;
}

char *http_sanitize_message(const char *message, const char *secret) {
    g_autoptr(GString) text = g_string_new_len(message, (gssize)strcspn(message, "\r\n"));
    if (secret)
        g_string_replace(text, secret, "***", 0);
    return g_utf8_make_valid(text->str, (gssize)MIN(text->len, MAX_MESSAGE_LENGTH));
}

/* Null if the URL has no such part. */
static char *get_url_part(CURLU *parsed, CURLUPart part, unsigned flags) {
    char *text = nullptr;
    curl_url_get(parsed, part, &text, flags);
    char *copy = g_strdup(text);
    curl_free(text);
    return copy;
}

char *http_split_credentials(const char *url, char **user, char **password) {
    g_autofree char *origin = http_get_origin(url);
    if (!origin || strpbrk(url, "?#"))
        return nullptr;
    CURLU *parsed = curl_url();
    curl_url_set(parsed, CURLUPART_URL, url, 0);
    *user = get_url_part(parsed, CURLUPART_USER, CURLU_URLDECODE);
    *password = get_url_part(parsed, CURLUPART_PASSWORD, CURLU_URLDECODE);
    curl_url_set(parsed, CURLUPART_USER, nullptr, 0);
    curl_url_set(parsed, CURLUPART_PASSWORD, nullptr, 0);
    char *stripped_url = get_url_part(parsed, CURLUPART_URL, 0);
    curl_url_cleanup(parsed);
    return stripped_url;
}

/* Uses libcurl's parser, so that the host checked here is the host that libcurl connects to. */
char *http_get_origin(const char *url) {
    CURLU *parsed = curl_url();
    char *scheme = nullptr, *host = nullptr, *port = nullptr;
    bool is_valid = !curl_url_set(parsed, CURLUPART_URL, url, 0) &&
                    !curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) &&
                    (g_str_equal(scheme, "http") || g_str_equal(scheme, "https")) &&
                    !curl_url_get(parsed, CURLUPART_HOST, &host, 0) &&
                    !curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
    g_autofree char *origin = is_valid ? g_strdup_printf("%s://%s:%s", scheme, host, port) : nullptr;
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);
    return origin ? g_ascii_strdown(origin, -1) : nullptr;
}
