/* The one server that capture, publisher, sweeps and lease all use while a publisher runs. Thread-safe. */
#pragma once

#include <pthread.h>

#include "db/connection.h"

typedef struct {
    const SourceConfig *configured_source;
    pthread_mutex_t mutex; /* guards the members below */
    Server server;         /* the last one selected; its name is null before the first */
    bool is_pinned;
    GError *probe_error;
} SourcePin;

void source_pin_init(SourcePin *pin, const SourceConfig *configured_source);
void source_pin_clear(SourcePin *pin);

/* Pins the result of server_select. */
[[nodiscard]] bool source_pin_acquire(SourcePin *pin, CancelToken *cancel, GError **error);
void source_pin_release(SourcePin *pin);

/* Requires a pinned server. */
Server source_pin_get_server(SourcePin *pin);

/* The pinned server's source, or else the configured one. */
SourceConfig source_pin_get_source(SourcePin *pin);

/* The error from opening a new connection; existing connections may still work. Both functions copy the
 * error, and null means none. */
void source_pin_set_probe_error(SourcePin *pin, const GError *probe_error);
GError *source_pin_get_probe_error(SourcePin *pin);
