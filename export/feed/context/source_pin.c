#include "export/feed/context/source_pin.h"

#include "base/lock.h"
#include "db/server_selection.h"

void source_pin_init(SourcePin *pin, const SourceConfig *configured_source) {
    *pin = (SourcePin){.configured_source = configured_source, .mutex = PTHREAD_MUTEX_INITIALIZER};
}

void source_pin_clear(SourcePin *pin) {
    g_clear_error(&pin->probe_error);
    pthread_mutex_destroy(&pin->mutex);
}

static Server get_last_server(SourcePin *pin) {
    SCOPED_LOCK(&pin->mutex);
    return pin->server;
}

bool source_pin_acquire(SourcePin *pin, CancelToken *cancel, GError **error) {
    Server previous = get_last_server(pin), server;
    if (!server_select(pin->configured_source, previous.name ? &previous : nullptr, false, cancel, &server,
                       error))
        return false;
    SCOPED_LOCK(&pin->mutex);
    pin->server = server;
    pin->is_pinned = true;
    return true;
}

void source_pin_release(SourcePin *pin) {
    SCOPED_LOCK(&pin->mutex);
    pin->is_pinned = false;
    g_clear_error(&pin->probe_error);
}

Server source_pin_get_server(SourcePin *pin) {
    SCOPED_LOCK(&pin->mutex);
    g_assert(pin->is_pinned);
    return pin->server;
}

SourceConfig source_pin_get_source(SourcePin *pin) {
    SCOPED_LOCK(&pin->mutex);
    return pin->is_pinned ? pin->server.source : *pin->configured_source;
}

void source_pin_set_probe_error(SourcePin *pin, const GError *probe_error) {
    SCOPED_LOCK(&pin->mutex);
    g_clear_error(&pin->probe_error);
    pin->probe_error = probe_error ? g_error_copy(probe_error) : nullptr;
}

GError *source_pin_get_probe_error(SourcePin *pin) {
    SCOPED_LOCK(&pin->mutex);
    return pin->probe_error ? g_error_copy(pin->probe_error) : nullptr;
}
