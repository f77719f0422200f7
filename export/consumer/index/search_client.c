#include "export/consumer/index/search_client.h"

#include "base/clock.h"
#include "base/http_client.h"
#include "base/log.h"
#include "config/index.h"

struct SearchClient {
    HttpClient *http;
    char *url, *user, *password;
    char *headers[2];   /* the API key's header, if any */
    const char *secret; /* the API key or the password; may be null */
    IndexMonitor *monitor;
    int64_t retry_timeout;
    CancelToken *cancel;
    Buffer response_body;
    long failed_status;
    json_t *failed_response;
};

SearchClient *search_client_new(const IndexRequest *request, CancelToken *cancel, GError **error) {
    g_autoptr(SearchClient) client = g_new0(SearchClient, 1);
    client->http = http_client_new(request->refs.ca, cancel);
    client->retry_timeout = request->retry_timeout;
    client->cancel = cancel;
    client->monitor = request->monitor;
    client->url = index_config_parse_url(request->url, "--url", &client->user, &client->password, error);
    if (!client->url)
        return nullptr;
    if (!client->user && request->api_key) {
        client->headers[0] = g_strconcat("Authorization: ApiKey ", request->api_key, nullptr);
        client->secret = request->api_key;
        http_client_disable_cleartext_proxy(client->http);
        return g_steal_pointer(&client);
    }
    if (!client->user)
        client->user = g_strdup(request->user);
    if (!client->password)
        client->password = g_strdup(request->password);
    client->secret = client->password && *client->password ? client->password : nullptr;
    return g_steal_pointer(&client);
}

void search_client_free(SearchClient *client) {
    index_monitor_set_error(client->monitor, INDEX_ERROR_REQUEST, client, nullptr);
    http_client_free(client->http);
    g_free(client->headers[0]);
    buffer_clear(&client->response_body);
    json_decref(client->failed_response);
    g_free(client->url);
    g_free(client->user);
    g_free(client->password);
    g_free(client);
}

const char *search_get_url(const SearchClient *client) {
    return client->url;
}

long search_get_failed_status(const SearchClient *client) {
    return client->failed_status;
}

const json_t *search_get_failed_error(const SearchClient *client) {
    return json_object_get(client->failed_response, "error");
}

bool search_error_has_type(const json_t *error_json, const char *type) {
    return g_strcmp0(json_string_value(json_object_get(error_json, "type")), type) == 0;
}

bool search_status_is_retryable(long status) {
    return status == 429 || (status >= 502 && status <= 504);
}

char *search_format_error(const json_t *error_json) {
    GString *text = g_string_new(json_string_value(error_json));
    const char *type = json_string_value(json_object_get(error_json, "type"));
    g_string_append(text, type ? type : "");
    for (; error_json; error_json = json_object_get(error_json, "caused_by")) {
        const char *reason = json_string_value(json_object_get(error_json, "reason"));
        if (reason && !strstr(text->str, reason))
            g_string_append_printf(text, "%s%s", text->len ? ": " : "", reason);
    }
    return g_strdelimit(g_string_free(text, false), "\r\n", ' ');
}

static json_t *parse_response(SearchResponse response) {
    return json_loadb(response.body.data, response.body.size, JSON_ALLOW_NUL, nullptr);
}

static void set_response_error(const SearchClient *client, SearchResponse response, GError **error) {
    g_autoptr(json_t) json = parse_response(response);
    g_autofree char *raw_reason = search_format_error(json_object_get(json, "error"));
    g_autofree char *reason = http_sanitize_message(raw_reason, client->secret);
    const char *credentials_hint = client->headers[0]
                                       ? "; check ROWFOLD_INDEX_API_KEY"
                                       : "; check ROWFOLD_INDEX_USER and ROWFOLD_INDEX_PASSWORD";
    error_set(error, search_status_is_retryable(response.status) ? ERROR_UNAVAILABLE : ERROR_FAILED,
              "%s responded with status %ld%s%s%s", client->url, response.status, *reason ? ": " : "", reason,
              response.status == 401 ? credentials_hint : "");
}

bool search_fail(const SearchClient *client, SearchResponse response, GError **error) {
    set_response_error(client, response, error);
    return false;
}

bool search_send_once(SearchClient *client, const char *method, const char *path, const char *content_type,
                      Bytes body, SearchResponse *response, GError **error) {
    g_autofree char *url = g_strconcat(client->url, path, nullptr);
    HttpClientRequest http_request = {.method = method,
                                      .url = url,
                                      .user = client->user,
                                      .password = client->password,
                                      .headers = (const char *const *)client->headers,
                                      .content_type = content_type,
                                      .body = body};
    if (!cancel_check(client->cancel, error))
        return false;
    int64_t start_time = clock_get_monotonic();
    if (!http_client_send(client->http, &http_request, &response->status, &client->response_body, error))
        return false;
    response->body = buffer_get_bytes(&client->response_body);
    log_debug("index: %s %s with %zu bytes: status %ld after %.3f s", method, path, body.size,
              response->status, clock_to_seconds(clock_get_monotonic() - start_time));
    if (search_status_is_retryable(response->status))
        return search_fail(client, *response, error);
    index_monitor_set_error(client->monitor, INDEX_ERROR_REQUEST, client, nullptr);
    return true;
}

bool search_wait_to_retry(SearchClient *client, SearchRetry *retry, GError **request_error, GError **error) {
    if (!error_is_retryable(*request_error))
        return fail_with_cause(error, request_error);
    index_monitor_set_error(client->monitor, INDEX_ERROR_REQUEST, client, *request_error);
    if (!retry->backoff.failure_count)
        retry->first_failure_time = clock_get_monotonic();
    if (client->retry_timeout && clock_get_monotonic() - retry->first_failure_time >= client->retry_timeout)
        return fail_with_code(error, ERROR_FAILED, "timed out after %.0f s (--patience): %s",
                              clock_to_seconds(client->retry_timeout), (*request_error)->message);
    return backoff_wait(&retry->backoff, "use the search cluster", request_error, true, client->cancel,
                        error);
}

json_t *search_request_json(SearchClient *client, const char *method, const char *path, const json_t *body,
                            GError **error) {
    g_autofree char *text = body ? json_dumps(body, JSON_COMPACT) : nullptr;
    SearchResponse response;
    client->failed_status = 0;
    json_decref(g_steal_pointer(&client->failed_response));
    for (SearchRetry retry = {};;) {
        g_autoptr(GError) request_error = nullptr;
        if (search_send_once(client, method, path, text ? "application/json" : nullptr,
                             bytes_from_string(text ? text : ""), &response, &request_error))
            break;
        if (!search_wait_to_retry(client, &retry, &request_error, error))
            return nullptr;
    }
    if (response.status / 100 != 2) {
        client->failed_status = response.status;
        client->failed_response = parse_response(response);
        set_response_error(client, response, error);
        return nullptr;
    }
    json_t *json = parse_response(response);
    if (!json)
        error_set(error, ERROR_FAILED, "%s did not respond with JSON; is it OpenSearch or Elasticsearch?",
                  client->url);
    return json;
}

bool search_send_request(SearchClient *client, const char *method, const char *path, const json_t *body,
                         GError **error) {
    g_autoptr(json_t) response = search_request_json(client, method, path, body, error);
    return response != nullptr;
}
