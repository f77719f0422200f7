/* The HTTP server. Socket threads use epoll, so a slow client occupies no worker. */
#pragma once

#include "export/service/service.h"
#include "http/listener.h"

typedef struct HttpServer HttpServer;

/* Binds the address of `listener`, which must outlive the server. Fails with ERROR_USAGE if the TLS
 * certificate or key is invalid. */
HttpServer *http_server_start(Service *service, const Listener *listener, GError **error);

/* Waits for running handlers, then frees `server`. */
void http_server_stop(HttpServer *server);
