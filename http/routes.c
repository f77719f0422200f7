#include "http/routes.h"

#include "export/service/feed_status.h"
#include "http/files.h"
#include "http/metrics.h"
#include "http/page.h"
#include "http/resend.h"
#include "http/status_json.h"
#include "http/throttle.h"

static bool respond_with_started_dataset(Request *request) {
    return respond_with_json(request, MHD_HTTP_ACCEPTED,
                             json_pack("{ss}", "started", request->segments[1].data));
}

static bool start_export(Request *request, GError **error) {
    const DatasetConfig *dataset = request_find_dataset(request, error);
    if (!dataset)
        return false;
    if (!export_scheduler_start(service_get_export_scheduler(request->service), dataset->name, error))
        return false;
    return respond_with_started_dataset(request);
}

static bool start_sweep(Request *request, GError **error) {
    const FeedDataset *dataset = request_find_feed_dataset(request, error);
    if (!dataset)
        return false;
    if (!feed_supervisor_request_sweep(request->context->feed_supervisor, dataset, error))
        return false;
    return respond_with_started_dataset(request);
}

static bool cancel_export(Request *request, GError **error) {
    const DatasetConfig *dataset = request_find_dataset(request, error);
    if (!dataset)
        return false;
    if (!export_scheduler_cancel(service_get_export_scheduler(request->service), dataset->name, error))
        return false;
    return respond_with_json(request, MHD_HTTP_ACCEPTED, json_pack("{ss}", "cancelled", dataset->name));
}

static bool cancel_sweep(Request *request, GError **error) {
    const FeedDataset *dataset = request_find_feed_dataset(request, error);
    if (!dataset)
        return false;
    int64_t postponed_until;
    if (!feed_supervisor_cancel_sweep(request->context->feed_supervisor, dataset, &postponed_until, error))
        return false;
    return respond_with_json(request, MHD_HTTP_ACCEPTED,
                             json_pack("{ss so}", "cancelled", dataset->config->name, "postponed_until",
                                       jansson_new_time(postponed_until)));
}

static bool refresh_dictionary(Request *request, GError **error) {
    const Config *config = request->context->config;
    const DictionaryConfig *dictionary = request_find_dictionary(request, error);
    if (!dictionary)
        return false;
    guint dictionary_index = 0;
    g_ptr_array_find(config->dictionaries, dictionary, &dictionary_index);
    uint64_t entry_count;
    if (!feed_supervisor_refresh_dictionary(request->context->feed_supervisor, dictionary_index, &entry_count,
                                            error))
        return false;
    return respond_with_json(request, MHD_HTTP_OK, json_pack("{sI}", "entries", (json_int_t)entry_count));
}

static bool respond_with_feed_state(Request *request, GError **error) {
    FeedView view = feed_supervisor_lock(request->context->feed_supervisor);
    FeedState state = view.state;
    g_autoptr(GError) marker_error = view.marker_error ? g_error_copy(view.marker_error) : nullptr;
    feed_supervisor_unlock(request->context->feed_supervisor);
    /* A reload has stopped this supervisor, and its successor may not reflect the request. */
    if (state == FEED_OFF && request->context->feed_context->dataset_count)
        return fail_with_code(error, ERROR_UNAVAILABLE, "the configuration is being reloaded; try again");
    if (marker_error)
        return fail_with_code(error, ERROR_FAILED,
                              "the feed's state is `%s`, but a restart may revert the change: %s",
                              feed_state_get_name(state), marker_error->message);
    return respond_with_json(request, MHD_HTTP_OK, json_pack("{ss}", "feed", feed_state_get_name(state)));
}

static bool pause_feed(Request *request, GError **error) {
    feed_supervisor_pause(request->context->feed_supervisor);
    return respond_with_feed_state(request, error);
}

static bool resume_feed(Request *request, GError **error) {
    feed_supervisor_resume(request->context->feed_supervisor);
    return respond_with_feed_state(request, error);
}

static bool get_document(Request *request, GError **error) {
    const DatasetConfig *dataset = request_find_dataset(request, error);
    if (!dataset)
        return false;
    g_auto(Buffer) document = {};
    if (!document_fetcher_fetch(request->context->document_fetcher, dataset, request->segments[2], &document,
                                error))
        return false;
    buffer_append_char(&document, '\n');
    return respond_with_body(request, MHD_HTTP_OK, JSON_TYPE, &document);
}

/* With an election, another host takes over from one that is paused or cannot start. */
static bool has_publisher_state(const ServiceContext *context) {
    FeedState state = feed_supervisor_get_state(context->feed_supervisor);
    if (context->config->feed.failover == FAILOVER_AUTO)
        return state == FEED_RUNNING;
    return state != FEED_STANDBY && state != FEED_OFF;
}

static bool explain_document(Request *request, GError **error) {
    const DatasetConfig *dataset = request_find_dataset(request, error);
    if (!dataset)
        return false;
    json_t *explanation =
        document_fetcher_explain(request->context->document_fetcher, dataset, request->segments[2],
                                 has_publisher_state(request->context), error);
    if (!explanation)
        return false;
    return respond_with_json(request, MHD_HTTP_OK, explanation);
}

static bool list_runs(Request *request, GError **error) {
    const DatasetConfig *dataset = request_find_dataset(request, error);
    if (!dataset)
        return false;
    RunSummaryList runs;
    if (!run_cache_get_summaries(request->context->runs, dataset, request->arena, &runs, error))
        return false;
    return respond_with_json(
        request, MHD_HTTP_OK,
        json_pack("{ss so}", "dataset", dataset->name, "runs", status_json_render_runs(runs)));
}

static bool list_failed_keys(Request *request, GError **error) {
    json_t *body = feed_status_list_failed_keys(request->context, error);
    if (!body)
        return false;
    return respond_with_json(request, MHD_HTTP_OK, body);
}

static bool get_status(Request *request, GError **) {
    g_autoptr(ServiceStatus) status = service_sample_status(request->service, request->context);
    json_t *body = status_json_render(status);
    json_object_set_new(body, "read_only", json_boolean(request->is_read_only));
    return respond_with_json(request, MHD_HTTP_OK, body);
}

static bool get_metrics(Request *request, GError **) {
    g_autoptr(ServiceStatus) status = service_sample_status(request->service, request->context);
    Buffer body = {};
    metrics_append(&body, status);
    return respond_with_body(request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", &body);
}

static bool get_health(Request *request, GError **) {
    g_autoptr(ServiceStatus) status = service_sample_status(request->service, request->context);
    return respond_with_json(request,
                             service_status_is_healthy(status) ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE,
                             status_json_render_health(status));
}

static bool get_page(Request *request, GError **) {
    return page_respond(request, MHD_HTTP_OK);
}

static const Route routes[] = {
    {.path = "resend/*", .handler = resend_handle_request, .is_post = true, .pool = ROUTE_POOL_BLOCKING},
    {.path = "export/*", .handler = start_export, .delete_handler = cancel_export, .is_post = true},
    {.path = "sweep/*",
     .handler = start_sweep,
     .delete_handler = cancel_sweep,
     .is_post = true,
     .pool = ROUTE_POOL_BLOCKING},
    {.path = "throttle", .handler = throttle_handle_request, .is_post = true},
    {.path = "dictionaries/*/refresh",
     .handler = refresh_dictionary,
     .is_post = true,
     .pool = ROUTE_POOL_BLOCKING},
    {.path = "feed/pause", .handler = pause_feed, .is_post = true, .pool = ROUTE_POOL_BLOCKING},
    {.path = "feed/resume", .handler = resume_feed, .is_post = true, .pool = ROUTE_POOL_BLOCKING},
    {.path = "documents/*/*", .handler = get_document, .pool = ROUTE_POOL_DOCUMENT},
    {.path = "explain/*/*", .handler = explain_document, .pool = ROUTE_POOL_DOCUMENT},
    {.path = "runs/*", .handler = list_runs},
    {.path = "runs/*/*/*", .handler = files_handle_run_file, .accepts_ticket = true},
    {.path = "tickets/*/*/*", .handler = files_handle_ticket},
    {.path = "refs/*", .handler = files_handle_ref},
    {.path = "failed", .handler = list_failed_keys, .pool = ROUTE_POOL_STATUS},
    {.path = "status", .handler = get_status, .pool = ROUTE_POOL_STATUS},
    {.path = "metrics", .handler = get_metrics, .is_monitoring = true, .pool = ROUTE_POOL_STATUS},
    {.path = "healthz", .handler = get_health, .is_monitoring = true, .pool = ROUTE_POOL_STATUS},
    {.path = "assets/*", .handler = page_handle_asset, .is_public = true},
    {.path = "", .handler = get_page},
};

static bool is_matching_path(const char *pattern, const Request *request) {
    for (size_t i = 0; i < request->segment_count; i++) {
        Bytes expected = {pattern, strcspn(pattern, "/")}, segment = request->segments[i];
        /* Only a document key may contain a NUL; in any other segment it would truncate a name. */
        bool is_key = i == 2 && request_has_key_route(request);
        if (*pattern == '*' ? !is_key && strlen(segment.data) != segment.size
                            : !bytes_equal(expected, segment))
            return false;
        if (!pattern[expected.size])
            return i + 1 == request->segment_count;
        pattern += expected.size + 1;
    }
    return false;
}

const Route *routes_find(const Request *request) {
    for (const Route *route = routes; route < routes + G_N_ELEMENTS(routes); route++)
        if (is_matching_path(route->path, request))
            return route;
    return nullptr;
}
