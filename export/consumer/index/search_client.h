/* Requests to the search cluster, retried during overload and outages. */
#pragma once

#include "base/buffer.h"
#include "export/consumer/index/request.h"
#include "sched/backoff.h"

/* One connection, owned by one thread. */
typedef struct SearchClient SearchClient;
SearchClient *search_client_new(const IndexRequest *request, CancelToken *cancel, GError **error);
void search_client_free(SearchClient *client);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SearchClient, search_client_free)

/* The cluster's URL, without credentials. */
const char *search_get_url(const SearchClient *client);

typedef struct {
    long status;
    Bytes body; /* valid until the next request */
} SearchResponse;

/* Sends one request. A retryable status is an ERROR_UNAVAILABLE; any other response is success. */
[[nodiscard]] bool search_send_once(SearchClient *client, const char *method, const char *path,
                                    const char *content_type, Bytes body, SearchResponse *response,
                                    GError **error);
bool search_status_is_retryable(long status);

/* The retry state of one operation. Zero-initialized before the first attempt. */
typedef struct {
    Backoff backoff;
    int64_t first_failure_time;
} SearchRetry;

/* Sleeps until the next attempt. Fails if `*request_error` is not retryable, or `retry_timeout` has expired.
 */
[[nodiscard]] bool search_wait_to_retry(SearchClient *client, SearchRetry *retry, GError **request_error,
                                        GError **error);

/* Sets `error` from an unsuccessful `response`, including the cluster's reason. Returns false. */
[[nodiscard]] bool search_fail(const SearchClient *client, SearchResponse response, GError **error);

/* Formats the `error` member of a response or of a bulk item. The caller frees the result. */
char *search_format_error(const json_t *error_json);
bool search_error_has_type(const json_t *error_json, const char *type);

/* Sends a request with retries, and returns the response body, which the caller owns. Returns null unless the
 * status is 2xx. */
json_t *search_request_json(SearchClient *client, const char *method, const char *path, const json_t *body,
                            GError **error);

/* Like search_request_json, but discards the response body. */
[[nodiscard]] bool search_send_request(SearchClient *client, const char *method, const char *path,
                                       const json_t *body, GError **error);

/* The status that the last search_request_json failed with, or 0 if it received no final response. */
long search_get_failed_status(const SearchClient *client);

/* The `error` member of that response, or null. Valid until the next search_request_json. */
const json_t *search_get_failed_error(const SearchClient *client);
