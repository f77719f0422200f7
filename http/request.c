#include "http/request.h"

#include "base/log.h"

const char *request_get_header(const Request *request, const char *name) {
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

bool request_has_key_route(const Request *request) {
    return bytes_equal(request->segments[0], BYTES("documents")) ||
           bytes_equal(request->segments[0], BYTES("explain"));
}

/* An unknown name in a path is a 404, not a 400. */
static void set_not_found_code(GError **error) {
    if (error && *error)
        (*error)->code = ERROR_NOT_FOUND;
}

const DatasetConfig *request_find_dataset(const Request *request, GError **error) {
    const DatasetConfig *dataset =
        config_find_dataset(request->context->config, request->segments[1].data, error);
    if (!dataset)
        set_not_found_code(error);
    return dataset;
}

const FeedDataset *request_find_feed_dataset(const Request *request, GError **error) {
    if (!request_find_dataset(request, error))
        return nullptr;
    return feed_find_dataset(request->context->feed_context, request->segments[1].data, error);
}

const DictionaryConfig *request_find_dictionary(const Request *request, GError **error) {
    const DictionaryConfig *dictionary =
        config_find_dictionary(request->context->config, request->segments[1].data, error);
    if (!dictionary)
        set_not_found_code(error);
    return dictionary;
}

void request_decode(Buffer *output, Bytes encoded, bool is_form) {
    char *destination = buffer_reserve(output, encoded.size);
    for (size_t i = 0; i < encoded.size; i++) {
        const char *source = encoded.data + i;
        if (*source == '%' && i + 2 < encoded.size && g_ascii_isxdigit(source[1]) &&
            g_ascii_isxdigit(source[2])) {
            *destination++ = (char)(g_ascii_xdigit_value(source[1]) * 16 + g_ascii_xdigit_value(source[2]));
            i += 2;
        } else {
            *destination++ = (char)(is_form && *source == '+' ? ' ' : *source);
        }
    }
    buffer_commit(output, destination);
}

bool respond_with_body(Request *request, unsigned status, const char *content_type, Buffer *body) {
    request->status = status;
    request->response_size = body->size;
    request->response = MHD_create_response_from_buffer_with_free_callback(body->size, body->data, g_free);
    *body = (Buffer){};
    MHD_add_response_header(request->response, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    MHD_add_response_header(request->response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    return true;
}

bool respond_with_json(Request *request, unsigned status, json_t *body) {
    g_autofree char *text = json_dumps(body, JSON_COMPACT | JSON_REAL_PRECISION(12));
    json_decref(body);
    Buffer line = {};
    buffer_printf(&line, "%s\n", text ? text : "null");
    return respond_with_body(request, status, JSON_TYPE, &line);
}

bool respond_with_message(Request *request, unsigned status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return respond_with_json(request, status, json_pack("{so}", "error", jansson_new_string(message)));
}

static unsigned get_http_status(const GError *error) {
    switch (error->domain == ROWFOLD_ERROR ? (ErrorCode)error->code : ERROR_FAILED) {
    case ERROR_USAGE:
        return MHD_HTTP_BAD_REQUEST;
    case ERROR_NOT_FOUND:
        return MHD_HTTP_NOT_FOUND;
    case ERROR_BUSY:
        return MHD_HTTP_CONFLICT;
    case ERROR_TOO_LARGE:
        return MHD_HTTP_CONTENT_TOO_LARGE;
    case ERROR_UNAVAILABLE:
    case ERROR_CANCELLED:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

void respond_with_error(Request *request, const GError *error) {
    if (get_http_status(error) == MHD_HTTP_INTERNAL_SERVER_ERROR)
        log_error("request for /%s failed: %s", request->segments[0].data, error->message);
    respond_with_message(request, get_http_status(error), "%s", error->message);
}
