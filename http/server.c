#include "http/server.h"

#include <errno.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/log.h"
#include "export/document/value/key_list.h"
#include "http/access.h"
#include "http/page.h"
#include "http/response_budget.h"
#include "http/routes.h"

constexpr unsigned SOCKET_THREAD_COUNT = 2;
constexpr unsigned DOWNLOAD_WORKER_COUNT = 4;
constexpr unsigned STATUS_WORKER_COUNT = 4;
constexpr unsigned BLOCKING_WORKER_COUNT = 16;
constexpr unsigned DOCUMENT_WORKER_COUNT = 3;
constexpr unsigned MAX_CONNECTION_COUNT = 4'096;
constexpr unsigned IDLE_TIMEOUT_SECONDS = 120;
constexpr size_t MAX_CONNECTION_MEMORY = 128 * KIB; /* also limits the URL length */
constexpr size_t MAX_BUFFERED_SIZE = 4 * MAX_KEY_LIST_SIZE;

/* Small responses have a budget of their own, so that stalled large ones cannot cause a 503 for /status. The
 * smallest need none, because MAX_CONNECTION_COUNT limits them. */
constexpr size_t MIN_BUDGETED_RESPONSE_SIZE = 4 * KIB;
constexpr size_t MIN_LARGE_RESPONSE_SIZE = MIB;
constexpr size_t SMALL_RESPONSE_BUDGET = 16 * MIB;
constexpr size_t LARGE_RESPONSE_BUDGET = 32 * MIB;
constexpr char RETRY_AFTER_SECONDS[] = "3";

/* A GnuTLS priority string: the default ciphers, with TLS 1.2 or later. */
static const char TLS_PRIORITIES[] = "NORMAL:-VERS-SSL3.0:-VERS-TLS1.0:-VERS-TLS1.1";

/* The delay at shutdown in which socket threads send the last responses of blocking handlers. */
constexpr int64_t SHUTDOWN_DELAY = 100 * MILLISECOND;

struct HttpServer {
    Service *service;
    const Listener *listener;
    struct MHD_Daemon *daemon;
    Pool *pools[ROUTE_POOL_COUNT];
    ResponseBudget small_responses, large_responses;
    atomic_size_t buffered_size; /* the total size of request bodies, in bytes */
    pthread_mutex_t mutex;       /* guards `is_stopping` */
    bool is_stopping;
};

typedef struct {
    Request request;
    HttpServer *server;
    const Route *route;
    RouteHandler handler; /* of `route`, for the request's method */
    size_t buffered_size;
    ResponseReservation reservation;
    _Atomic(bool) is_handled; /* publishes the response from the worker to the socket thread */
    bool is_routed;
} RequestContext;

/* libmicrohttpd decodes `%2F` to a separator and truncates at `%00`, so this splits the raw target. */
static void split_target(Request *request, const char *target) {
    const char *end = strchrnul(target, '?');
    request->query = arena_strdup(request->arena, end + (*end != '\0'));
    for (const char *start = target;
         start < end && *start == '/' && request->segment_count < MAX_SEGMENT_COUNT;) {
        /* A document key is the remainder of the path, and may be empty. */
        bool is_key = request->segment_count == 2 && request_has_key_route(request);
        if (start + 1 == end && request->segment_count && !is_key) /* a trailing slash */
            return;
        bool is_last_segment = is_key || request->segment_count + 1 == MAX_SEGMENT_COUNT;
        const char *segment_end = is_last_segment ? end : MIN(strchrnul(start + 1, '/'), end);
        Buffer segment = {};
        request_decode(&segment, (Bytes){start + 1, (size_t)(segment_end - start - 1)}, false);
        request->segments[request->segment_count++] = (Bytes){buffer_get_string(&segment), segment.size};
        arena_adopt(request->arena, segment.data, g_free);
        start = segment_end;
    }
}

static void *begin_request(void *argument, const char *target, struct MHD_Connection *connection) {
    HttpServer *server = argument;
    RequestContext *context = g_new0(RequestContext, 1);
    context->server = server;
    context->request = (Request){.connection = connection,
                                 .service = server->service,
                                 .context = service_acquire_context(server->service),
                                 .arena = arena_new()};
    split_target(&context->request, target);
    return context;
}

static void end_request(void *, struct MHD_Connection *, void **state, enum MHD_RequestTerminationCode) {
    RequestContext *context = g_steal_pointer(state);
    if (!context)
        return;
    (void)context->is_handled; /* an atomic load that orders the worker's writes before the frees */
    context->server->buffered_size -= context->buffered_size;
    response_reservation_release(&context->reservation);
    g_clear_pointer(&context->request.response, MHD_destroy_response);
    buffer_clear(&context->request.body);
    arena_free(context->request.arena);
    service_context_unref(context->request.context);
    g_free(context);
}

static void reject_large_body(Request *request) {
    respond_with_message(request, MHD_HTTP_CONTENT_TOO_LARGE, "the request body exceeds the limit of %zu MiB",
                         MAX_KEY_LIST_SIZE / MIB);
}

/* Returns null if `route` does not support `method`. */
static RouteHandler find_handler(const Route *route, const char *method, bool is_read_request) {
    if (g_str_equal(method, MHD_HTTP_METHOD_DELETE))
        return route->delete_handler;
    bool is_supported = route->is_post ? g_str_equal(method, MHD_HTTP_METHOD_POST) : is_read_request;
    return is_supported ? route->handler : nullptr;
}

static const char *get_allowed_methods(const Route *route) {
    if (route->delete_handler)
        return "POST, DELETE";
    return route->is_post ? "POST" : "GET, HEAD";
}

/* Finds the route, and sets an error response if the request is rejected. Runs before the body is read. */
static void route_request(RequestContext *context, const char *method) {
    Request *request = &context->request;
    bool is_read_request =
        g_str_equal(method, MHD_HTTP_METHOD_GET) || g_str_equal(method, MHD_HTTP_METHOD_HEAD);
    const Route *route = routes_find(request);
    context->route = route;
    context->handler = route ? find_handler(route, method, is_read_request) : nullptr;
    const char *content_length = request_get_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    g_autoptr(GError) client_error = nullptr;
    Access access =
        access_check_request(request, route, context->server->listener->is_loopback, &client_error);
    request->is_read_only = access == ACCESS_READ_ONLY;
    if (access == ACCESS_CROSS_ORIGIN) {
        respond_with_message(request, MHD_HTTP_FORBIDDEN,
                             "cross-origin request rejected (Origin or Host header); behind a proxy, set "
                             "http.public_url");
    } else if (access == ACCESS_NO_TOKEN) {
        if (route && !*route->path && is_read_request)
            page_respond(request, MHD_HTTP_UNAUTHORIZED);
        else
            respond_with_message(request, MHD_HTTP_UNAUTHORIZED,
                                 "send the token as `Authorization: Bearer TOKEN`");
        MHD_add_response_header(request->response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    } else if (access == ACCESS_UNTRUSTED_CLIENT) {
        respond_with_message(request, MHD_HTTP_UNAUTHORIZED,
                             "%s; without a token, only root and uid %u have access. Connect directly as one "
                             "of them, or set http.token and send it as `Authorization: Bearer TOKEN`",
                             client_error->message, geteuid());
        MHD_add_response_header(request->response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    } else if (request->is_read_only && !is_read_request) {
        respond_with_message(request, MHD_HTTP_FORBIDDEN,
                             "http.read_token permits only GET and HEAD; use http.token");
    } else if (!route) {
        respond_with_message(request, MHD_HTTP_NOT_FOUND, "no route matches the request path");
    } else if (!context->handler) {
        respond_with_message(request, MHD_HTTP_METHOD_NOT_ALLOWED, "method %s is not allowed; expected %s",
                             method, get_allowed_methods(route));
        MHD_add_response_header(request->response, MHD_HTTP_HEADER_ALLOW, get_allowed_methods(route));
    } else if (content_length && g_ascii_strtoull(content_length, nullptr, 10) > MAX_KEY_LIST_SIZE) {
        reject_large_body(request);
    }
}

/* A response cannot be queued during an upload, so chunks after a rejection are discarded. */
static void receive_chunk(RequestContext *context, Bytes chunk) {
    Request *request = &context->request;
    if (request->response)
        return;
    context->buffered_size += chunk.size;
    if (atomic_fetch_add(&context->server->buffered_size, chunk.size) + chunk.size > MAX_BUFFERED_SIZE)
        respond_with_message(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                             "concurrent request bodies exceed %zu MiB; try again", MAX_BUFFERED_SIZE / MIB);
    else if (context->buffered_size > MAX_KEY_LIST_SIZE)
        reject_large_body(request);
    else
        buffer_append(&request->body, chunk);
    if (request->response) {
        buffer_clear(&request->body);
        context->server->buffered_size -= context->buffered_size;
        context->buffered_size = 0;
    }
}

/* Replaces the response with a 503 if its body exceeds the remaining budget. */
static void reserve_response_memory(RequestContext *context) {
    Request *request = &context->request;
    size_t size = request->response_size;
    if (size < MIN_BUDGETED_RESPONSE_SIZE)
        return;
    ResponseBudget *budget = size < MIN_LARGE_RESPONSE_SIZE ? &context->server->small_responses
                                                            : &context->server->large_responses;
    int socket = MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (response_budget_reserve(budget, &context->reservation, size, socket))
        return;
    MHD_destroy_response(request->response);
    respond_with_message(
        request, MHD_HTTP_SERVICE_UNAVAILABLE,
        "the response of %zu bytes and those that other clients have not read exceed %zu MiB; try again",
        size, budget->max_size / MIB);
    MHD_add_response_header(request->response, MHD_HTTP_HEADER_RETRY_AFTER, RETRY_AFTER_SECONDS);
}

static bool run_handler(void *argument, unsigned, GError **) {
    RequestContext *context = argument;
    struct MHD_Connection *connection = context->request.connection;
    g_autoptr(GError) handler_error = nullptr;
    if (!context->handler(&context->request, &handler_error))
        respond_with_error(&context->request, handler_error);
    reserve_response_memory(context);
    log_debug("handled route /%s: status %u in %.3f s", context->route->path, context->request.status,
              clock_to_seconds(clock_get_monotonic() - context->request.arrival_time));
    context->is_handled = true;
    MHD_resume_connection(connection);
    return true;
}

/* Returns false during shutdown, because MHD_stop_daemon aborts if a connection is suspended. */
static bool submit_to_worker(RequestContext *context) {
    HttpServer *server = context->server;
    SCOPED_LOCK(&server->mutex);
    if (server->is_stopping)
        return false;
    context->request.arrival_time = clock_get_monotonic();
    MHD_suspend_connection(context->request.connection);
    pool_submit(server->pools[context->route->pool], run_handler, context);
    return true;
}

static enum MHD_Result process_request(void *, struct MHD_Connection *connection, const char *,
                                       const char *method, const char *, const char *upload,
                                       size_t *upload_size, void **state) {
    RequestContext *context = *state;
    Request *request = &context->request;
    if (!context->is_routed) {
        context->is_routed = true;
        route_request(context, method);
        if (!request->response)
            return MHD_YES;
    } else if (*upload_size) {
        receive_chunk(context, (Bytes){upload, *upload_size});
        *upload_size = 0;
        return MHD_YES;
    } else if (!context->is_handled && !request->response) {
        if (submit_to_worker(context))
            return MHD_YES;
        respond_with_message(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the service is stopping");
    }
    MHD_add_response_header(request->response, "X-Content-Type-Options", "nosniff");
    return MHD_queue_response(connection, request->status, request->response);
}

/* Binds and starts serving. On failure, returns null with errno set by the system call that failed, if any.
 */
static struct MHD_Daemon *start_daemon(HttpServer *server) {
    const Listener *listener = server->listener;
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_SOCK_ADDR, 0, (void *)&listener->address},
        {MHD_OPTION_LISTEN_BACKLOG_SIZE, SOMAXCONN, nullptr},
        {MHD_OPTION_THREAD_POOL_SIZE, SOCKET_THREAD_COUNT, nullptr},
        {MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTION_COUNT, nullptr},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_SECONDS, nullptr},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, MAX_CONNECTION_MEMORY, nullptr},
        {MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1, nullptr},
        {listener->certificate ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, listener->certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, listener->key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)TLS_PRIORITIES},
        {MHD_OPTION_END, 0, nullptr},
    };
    unsigned flags = MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME;
    if (listener->certificate)
        flags |= MHD_USE_TLS;
    if (listener->address.ss_family == AF_INET6)
        flags |= MHD_USE_DUAL_STACK; /* `[::]` also accepts IPv4 */
    errno = 0;
    return MHD_start_daemon(flags, listener_get_port(listener), nullptr, nullptr, process_request, server,
                            MHD_OPTION_URI_LOG_CALLBACK, begin_request, server, MHD_OPTION_NOTIFY_COMPLETED,
                            end_request, server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
}

static bool is_listen_error(int error_number) {
    return error_number == EADDRINUSE || error_number == EADDRNOTAVAIL || error_number == EACCES ||
           error_number == EAFNOSUPPORT || error_number == EINVAL || error_number == EMFILE;
}

/* libmicrohttpd returns no error code, so the errno of start_daemon identifies the cause. */
static void set_start_error(const Listener *listener, int error_number, GError **error) {
    if (is_listen_error(error_number)) {
        g_autofree char *url = listener_format_url(listener, listener_get_port(listener));
        errno = error_number;
        error_set_from_errno(error, "cannot listen on %s", url);
    } else if (listener->certificate) {
        error_set(error, ERROR_USAGE,
                  "cannot start the HTTP server; check that http.tls_cert and http.tls_key are a matching "
                  "pair in PEM");
    } else {
        error_set(error, ERROR_FAILED, "cannot start the HTTP server");
    }
}

HttpServer *http_server_start(Service *service, const Listener *listener, GError **error) {
    g_assert(service && listener->address_size);
    HttpServer *server = g_new(HttpServer, 1);
    *server = (HttpServer){.service = service, .listener = listener, .mutex = PTHREAD_MUTEX_INITIALIZER};
    server->pools[ROUTE_POOL_DOWNLOAD] = pool_new_interactive("http-download", DOWNLOAD_WORKER_COUNT);
    server->pools[ROUTE_POOL_STATUS] = pool_new_interactive("http-status", STATUS_WORKER_COUNT);
    server->pools[ROUTE_POOL_BLOCKING] = pool_new_interactive("http-blocking", BLOCKING_WORKER_COUNT);
    server->pools[ROUTE_POOL_DOCUMENT] = pool_new_interactive("http-document", DOCUMENT_WORKER_COUNT);
    response_budget_init(&server->small_responses, SMALL_RESPONSE_BUDGET);
    response_budget_init(&server->large_responses, LARGE_RESPONSE_BUDGET);
    server->daemon = start_daemon(server);
    if (!server->daemon) {
        set_start_error(listener, errno, error);
        http_server_stop(server);
        return nullptr;
    }
    uint16_t bound_port = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_BIND_PORT)->port;
    g_autofree char *url = listener_format_url(listener, bound_port);
    log_info("listening on %s", url);
    return server;
}

void http_server_stop(HttpServer *server) {
    {
        SCOPED_LOCK(&server->mutex);
        server->is_stopping = true;
    }
    bool had_blocking_requests = !pool_wait_until_idle(server->pools[ROUTE_POOL_BLOCKING], 0) ||
                                 !pool_wait_until_idle(server->pools[ROUTE_POOL_DOCUMENT], 0);
    for (size_t i = 0; i < ROUTE_POOL_COUNT; i++)
        pool_free(server->pools[i]);
    if (had_blocking_requests)
        g_usleep(SHUTDOWN_DELAY);
    g_clear_pointer(&server->daemon, MHD_stop_daemon);
    g_free(server);
}
