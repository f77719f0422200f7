#include "export/storage/s3_client.h"

#include "base/environment.h"
#include "base/log.h"

struct S3Client {
    HttpClient *http;
    const char *bucket, *access_key, *secret_key, *session_token;
    char *bucket_url, *signature_scope;
    GError *environment_error; /* returned by every request */
    Buffer body;
};

static const char *get_first_variable(const char *name, const char *fallback_name) {
    return environment_get_value(environment_get_value(name) ? name : fallback_name);
}

static char *format_bucket_url(const char *bucket, const char *region, GError **error) {
    const char *endpoint = get_first_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
    if (!endpoint) {
        const char *domain = g_str_has_prefix(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
        /* The wildcard certificate covers one DNS label. */
        return bucket[strspn(bucket, G_CSET_a_2_z G_CSET_DIGITS "-")]
                   ? g_strdup_printf("https://s3.%s.%s/%s", region, domain, bucket)
                   : g_strdup_printf("https://%s.s3.%s.%s", bucket, region, domain);
    }
    g_autofree char *user = nullptr, *password = nullptr;
    g_autofree char *url = http_split_credentials(endpoint, &user, &password);
    if (url && !user && !password)
        return g_strconcat(url, g_str_has_suffix(url, "/") ? "" : "/", bucket, nullptr);
    error_set(error, ERROR_USAGE,
              "AWS_ENDPOINT_URL must be an http or https URL without credentials or a query");
    return nullptr;
}

static bool is_header_token(const char *text) {
    return g_regex_match_simple("^[!-~]+\\z", text, G_REGEX_RAW, 0);
}

static bool read_environment(S3Client *client, GError **error) {
    client->access_key = environment_get_value("AWS_ACCESS_KEY_ID");
    client->secret_key = environment_get_value("AWS_SECRET_ACCESS_KEY");
    client->session_token = environment_get_value("AWS_SESSION_TOKEN");
    if (!client->access_key || !client->secret_key)
        return fail_with_code(error, ERROR_USAGE, "S3 requires AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    if (!is_header_token(client->access_key) ||
        (client->session_token && !is_header_token(client->session_token)))
        return fail_with_code(error, ERROR_USAGE,
                              "AWS_ACCESS_KEY_ID and AWS_SESSION_TOKEN must be ASCII without white space");
    const char *region = get_first_variable("AWS_REGION", "AWS_DEFAULT_REGION");
    if (!region)
        region = "us-east-1";
    if (region[strspn(region, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_")])
        return fail_with_code(error, ERROR_USAGE, "AWS_REGION is `%s`, expected a name such as eu-west-1",
                              region);
    client->signature_scope = g_strdup_printf("aws:amz:%s:s3", region);
    client->bucket_url = format_bucket_url(client->bucket, region, error);
    return client->bucket_url != nullptr;
}

S3Client *s3_client_new(StorageOptions options) {
    S3Client *client = g_new0(S3Client, 1);
    client->bucket = options.url->authorities[0];
    client->http = http_client_new(options.ca_path ? options.ca_path : environment_get_value("AWS_CA_BUNDLE"),
                                   options.cancel);
    http_client_disable_cleartext_proxy(client->http);
    (void)read_environment(client, &client->environment_error);
    return client;
}

void s3_client_free(S3Client *client) {
    http_client_free(client->http);
    g_free(client->bucket_url);
    g_free(client->signature_scope);
    g_clear_error(&client->environment_error);
    buffer_clear(&client->body);
    g_free(client);
}

static ErrorCode classify_error(const char *code, long status) {
    static const char *const retryable_codes[] = {"RequestTimeout", "IncompleteBody", "OperationAborted",
                                                  "InternalError",  "SlowDown",       "ServiceUnavailable",
                                                  nullptr};
    if (g_str_equal(code, "NoSuchKey") || g_str_equal(code, "NoSuchUpload"))
        return ERROR_NOT_FOUND;
    if (g_str_equal(code, "XAmzContentSHA256Mismatch"))
        return ERROR_CORRUPT;
    if (g_strv_contains(retryable_codes, code))
        return ERROR_UNAVAILABLE;
    /* 404 is an absent bucket, and 507 a full disk. */
    return status == 404 || status == 507 ? ERROR_FAILED : http_classify_status(status);
}

static bool check_response(S3Client *client, const S3Request *request, long status, GError **error) {
    /* CompleteMultipartUpload reports an error that occurs after its headers with status 200. */
    bool is_success = status / 100 == 2;
    if (is_success && !request->body)
        return true;
    g_autoptr(XmlElement) response = xml_parse(buffer_get_bytes(&client->body));
    if (is_success && !(response && g_str_equal(response->name, "Error")))
        return true;
    /* Other elements of the response can contain the session token. */
    const char *code = xml_get_child_text(response, "Code");
    g_autofree char *description = g_strdup_printf(", %s: %s", code, xml_get_child_text(response, "Message"));
    g_autofree char *printable = http_sanitize_message(*code ? description : "", client->session_token);
    g_autofree char *origin = http_get_origin(client->bucket_url);
    return fail_with_code(error, classify_error(code, status), "%s returned HTTP status %ld%s%s", origin,
                          status, printable, status == 301 ? "; set AWS_REGION to the bucket's region" : "");
}

bool s3_client_send(S3Client *client, const S3Request *request, GError **error) {
    if (client->environment_error)
        return fail_with_code(error, ERROR_USAGE, "%s", client->environment_error->message);
    log_debug("S3 %s s3://%s%s", request->operation, client->bucket, request->location);
    /* libcurl 7.88 signs the URL as it is written, so the URL must be canonical. */
    g_autofree char *path = g_uri_escape_string(request->location, "/", false);
    g_autofree char *url =
        g_strconcat(client->bucket_url, path, request->query ? "?" : "", request->query, nullptr);
    Bytes body = bytes_from_string(request->body ? request->body : "");
    Checksum sha256 = request->file ? *request->file_sha256 : sha256_hash_bytes(body);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autofree char *sha256_header = g_strconcat("x-amz-content-sha256: ", sha256.text, nullptr);
    g_autofree char *token_header = g_strconcat("x-amz-security-token: ", client->session_token, nullptr);
    g_strv_builder_add(builder, sha256_header);
    if (client->session_token)
        g_strv_builder_add(builder, token_header);
    if (request->extra_header)
        g_strv_builder_add(builder, request->extra_header);
    g_auto(GStrv) headers = g_strv_builder_end(builder);
    HttpClientRequest http_request = {.method = request->method,
                                      .url = url,
                                      .user = client->access_key,
                                      .password = client->secret_key,
                                      .signature_scope = client->signature_scope,
                                      .headers = (const char *const *)headers,
                                      .content_type =
                                          request->body || request->file ? HTTP_BINARY_TYPE : nullptr,
                                      .body = body,
                                      .file = request->file,
                                      .consume = request->consume,
                                      .context = request->context};
    long status;
    if (!http_client_send(client->http, &http_request, &status, &client->body, error) ||
        !check_response(client, request, status, error))
        return fail_with_prefix(error, "%s of s3://%s%s failed: ", request->operation, client->bucket,
                                request->location);
    return true;
}

XmlElement *s3_client_request_xml(S3Client *client, const S3Request *request, const char *root_name,
                                  GError **error) {
    if (!s3_client_send(client, request, error))
        return nullptr;
    g_autoptr(XmlElement) response = xml_parse(buffer_get_bytes(&client->body));
    if (response && g_str_equal(response->name, root_name))
        return g_steal_pointer(&response);
    error_set(error, ERROR_FAILED, "%s of s3://%s%s returned no %s element", request->operation,
              client->bucket, request->location, root_name);
    return nullptr;
}

char *s3_client_get_etag(S3Client *client) {
    return http_client_get_header(client->http, "ETag");
}
