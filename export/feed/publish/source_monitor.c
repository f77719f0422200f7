#include "export/feed/publish/source_monitor.h"

#include "base/clock.h"
#include "base/lock.h"
#include "db/server_selection.h"
#include "sched/thread.h"

constexpr int64_t PROBE_INTERVAL = 2 * SECOND;

/* A probe runs only small queries, and must not wait for `source.timeout` on a server that has stalled. */
constexpr int64_t PROBE_TIMEOUT = 5 * SECOND;

struct SourceMonitor {
    SourcePin *pin;
    Server server;
    CancelToken *stop_signal, *change_signal;
    pthread_t thread;

    pthread_mutex_t mutex; /* guards the members below */
    CancelToken *forwarded_signal;
    GError *reason;
};

static void signal_change(SourceMonitor *monitor, GError **reason) {
    SCOPED_LOCK(&monitor->mutex);
    if (monitor->reason)
        return;
    monitor->reason = g_steal_pointer(reason);
    cancel_request(monitor->change_signal);
    if (monitor->forwarded_signal)
        cancel_request(monitor->forwarded_signal);
}

static void probe_source(SourceMonitor *monitor) {
    const Server *pinned = &monitor->server;
    SourceConfig source = *monitor->pin->configured_source;
    source.timeout = MIN(source.timeout, PROBE_TIMEOUT);
    Server current;
    g_autoptr(GError) reason = nullptr;
    if (!server_select(&source, pinned, true, monitor->stop_signal, &current, &reason)) {
        /* After an outage or a rejected login, the connections that are open are still valid. */
        if (!error_has_code(reason, ERROR_FAILED)) {
            source_pin_set_probe_error(monitor->pin, reason);
            return;
        }
    } else if (!server_is_same(pinned, &current)) {
        error_set(&reason, ERROR_FAILED, "source.host now connects to the server %s instead of %s",
                  current.name, pinned->name);
    } else if (pinned->is_writable != current.is_writable) {
        error_set(&reason, ERROR_FAILED, "the database server %s is now %s", current.name,
                  current.is_writable ? "writable" : "read-only");
    }
    source_pin_set_probe_error(monitor->pin, nullptr);
    if (reason)
        signal_change(monitor, &reason);
}

static void *run_monitor(void *argument) {
    SourceMonitor *monitor = argument;
    while (!cancel_is_requested(monitor->change_signal) && cancel_sleep(monitor->stop_signal, PROBE_INTERVAL))
        probe_source(monitor);
    return nullptr;
}

SourceMonitor *source_monitor_start(SourcePin *pin) {
    SourceMonitor *monitor = g_new(SourceMonitor, 1);
    *monitor = (SourceMonitor){.pin = pin,
                               .server = source_pin_get_server(pin),
                               .stop_signal = cancel_new(nullptr),
                               .change_signal = cancel_new(nullptr),
                               .mutex = PTHREAD_MUTEX_INITIALIZER};
    monitor->thread = thread_start("source-monitor", run_monitor, monitor);
    return monitor;
}

void source_monitor_stop(SourceMonitor *monitor) {
    cancel_request(monitor->stop_signal);
    pthread_join(monitor->thread, nullptr);
    cancel_free(monitor->stop_signal);
    cancel_free(monitor->change_signal);
    g_clear_error(&monitor->reason);
    g_free(monitor);
}

CancelToken *source_monitor_get_signal(SourceMonitor *monitor) {
    return monitor->change_signal;
}

void source_monitor_forward_signal(SourceMonitor *monitor, CancelToken *signal) {
    SCOPED_LOCK(&monitor->mutex);
    monitor->forwarded_signal = signal;
    if (monitor->reason)
        cancel_request(signal);
}

const GError *source_monitor_get_reason(SourceMonitor *monitor) {
    SCOPED_LOCK(&monitor->mutex);
    return monitor->reason;
}

bool source_monitor_check(SourceMonitor *monitor, GError **error) {
    probe_source(monitor);
    const GError *reason = source_monitor_get_reason(monitor);
    if (reason)
        return fail_with_code(error, ERROR_UNAVAILABLE, "%s", reason->message);
    g_autoptr(GError) probe_error = source_pin_get_probe_error(monitor->pin);
    if (probe_error)
        return fail_with_code(error, (ErrorCode)probe_error->code,
                              "cannot identify the server at source.host: %s", probe_error->message);
    return true;
}
