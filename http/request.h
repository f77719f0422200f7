/* One HTTP request and its response. A handler owns it while it runs. */
#pragma once

#include <microhttpd.h>

#include "export/service/service.h"

constexpr size_t MAX_SEGMENT_COUNT = 4;

typedef struct {
    struct MHD_Connection *connection;
    Service *service;
    ServiceContext *context;
    int64_t arrival_time;              /* monotonic */
    const char *query;                 /* as sent; empty if there is none */
    Bytes segments[MAX_SEGMENT_COUNT]; /* decoded path segments, each NUL-terminated */
    size_t segment_count;
    Buffer body;
    bool is_read_only; /* the client may only GET and HEAD */

    unsigned status;
    struct MHD_Response *response;
    size_t response_size; /* of the body, if it is in memory; in bytes */
    Arena *arena;
} Request;

/* Returns null if the request has no header `name`. */
const char *request_get_header(const Request *request, const char *name);

/* Whether the route takes a document key, which is the remainder of the path after the dataset. Requires the
 * first segment. */
bool request_has_key_route(const Request *request);

/* Return the object named by the second path segment. Fail with ERROR_NOT_FOUND if it is not configured. */
const DatasetConfig *request_find_dataset(const Request *request, GError **error);
const FeedDataset *request_find_feed_dataset(const Request *request, GError **error);
const DictionaryConfig *request_find_dictionary(const Request *request, GError **error);

/* Appends `encoded` with %XX decoded, and `+` as a space if `is_form`. An invalid escape is copied. */
void request_decode(Buffer *output, Bytes encoded, bool is_form);

/* Each returns true, so that a handler can return its result, and takes ownership of `body`. */
bool respond_with_body(Request *request, unsigned status, const char *content_type, Buffer *body);
bool respond_with_json(Request *request, unsigned status, json_t *body);
bool respond_with_message(Request *request, unsigned status, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Maps the code of `error` to an HTTP status. */
void respond_with_error(Request *request, const GError *error);

#define JSON_TYPE "application/json"
