#include "base/log.h"
#include "cmd/command.h"
#include "cmd/signals.h"
#include "cmd/systemd.h"
#include "http/server.h"

constexpr int64_t RELOAD_POLL_INTERVAL = 50 * MILLISECOND;
constexpr int64_t SHUTDOWN_TIMEOUT = 9 * SECOND;

typedef struct {
    const Invocation *invocation;
    Service *service;
    Listener listener;
    HttpServer *http_server;
} ServeState;

/* Restarts the HTTP server on `*listener`, and stores the previous listener in `*listener`. On failure,
 * restarts it on the previous listener; `state->http_server` is null if that fails too. */
static bool swap_listener(ServeState *state, Listener *listener, GError **error) {
    if (listener_equal(listener, &state->listener) && state->http_server)
        return true;
    g_clear_pointer(&state->http_server, http_server_stop);
    Listener previous_listener = state->listener;
    state->listener = *listener;
    state->http_server = http_server_start(state->service, &state->listener, error);
    if (state->http_server) {
        *listener = previous_listener;
        return true;
    }
    state->listener = previous_listener;
    state->http_server = http_server_start(state->service, &state->listener, nullptr);
    return false;
}

static bool reload_config(ServeState *state, GError **error) {
    g_autoptr(Config) config = config_load(state->invocation->config->path, error);
    g_auto(Listener) listener = {};
    if (!config || !listener_resolve(&listener, config, error))
        return false;
    command_register_private_directories(config);
    if (!service_check_config(config, false, state->invocation->cancel, error))
        return false;
    /* The order of the two steps ensures that a non-loopback address is never served under a
     * configuration without a token. */
    if (listener.is_loopback) {
        if (!swap_listener(state, &listener, error))
            return false;
        if (service_reload(state->service, config, error))
            return true;
        swap_listener(state, &listener, nullptr);
        return false;
    }
    g_autoptr(ServiceContext) previous_context = service_acquire_context(state->service);
    if (!service_reload(state->service, config, error))
        return false;
    if (swap_listener(state, &listener, error))
        return true;
    /* Best-effort rollback: `error` already contains the cause of the failure. */
    (void)service_reload(state->service, previous_context->config, nullptr);
    return false;
}

static void handle_reload_request(ServeState *state) {
    g_autofree char *notification =
        g_strdup_printf("RELOADING=1\nMONOTONIC_USEC=%" G_GINT64_FORMAT, clock_get_monotonic());
    systemd_notify(notification);
    g_autoptr(GError) reload_error = nullptr;
    bool is_reloaded = reload_config(state, &reload_error);
    service_set_reload_error(state->service, reload_error);
    if (is_reloaded)
        log_info("reloaded %s", state->invocation->config->path);
    else
        log_error("keeping the old configuration: %s", error_get_message(reload_error));
    systemd_notify("READY=1");
}

static bool start_serving(ServeState *state, GError **error) {
    const Invocation *invocation = state->invocation;
    if (!listener_resolve(&state->listener, invocation->config, error))
        return false;
    if (!service_check_config(invocation->config, true, invocation->cancel, error))
        return false;
    state->service = service_start(invocation->config, invocation->cancel, error);
    if (!state->service)
        return false;
    state->http_server = http_server_start(state->service, &state->listener, error);
    return state->http_server != nullptr;
}

static bool serve_until_cancelled(ServeState *state, GError **error) {
    systemd_notify("READY=1");
    while (cancel_sleep(state->invocation->cancel, RELOAD_POLL_INTERVAL)) {
        service_reopen_lost_state(state->service);
        if (signals_consume_reload_request())
            handle_reload_request(state);
        if (!state->http_server)
            return fail_with_code(
                error, ERROR_FAILED,
                "cannot listen on either the new or the previous http.listen address after a reload");
    }
    return true;
}

static bool run_serve_command(const Invocation *invocation, GError **error) {
    ServeState state = {.invocation = invocation};
    signals_enable_service_mode(SHUTDOWN_TIMEOUT);
    bool ok = start_serving(&state, error) && serve_until_cancelled(&state, error);
    systemd_notify("STOPPING=1");
    g_clear_pointer(&state.http_server, http_server_stop);
    g_clear_pointer(&state.service, service_stop);
    listener_clear(&state.listener);
    if (ok)
        log_info("stopped");
    return ok;
}

const Command serve_command = {
    .name = "serve",
    .usage = "",
    .summary = "Run schedules, the feed, dictionaries, retention and HTTP in one process",
    .examples = "  rowfold serve\n  curl -X POST 'http://127.0.0.1:8460/resend/video?ids=42,43'",
    .run = run_serve_command,
};
