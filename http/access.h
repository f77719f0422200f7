/* Request authorization: bearer tokens, tickets, the client's local account, and cross-origin checks. */
#pragma once

#include "http/routes.h"

typedef enum {
    ACCESS_GRANTED,
    ACCESS_NO_TOKEN,
    ACCESS_READ_ONLY, /* permits GET and HEAD */
    ACCESS_CROSS_ORIGIN,
    ACCESS_UNTRUSTED_CLIENT, /* no token is configured, and the client is not root or the service's account */
} Access;

/* `route` is null if none matches. Sets `error` only for ACCESS_UNTRUSTED_CLIENT. */
Access access_check_request(const Request *request, const Route *route, bool listens_on_loopback,
                            GError **error);
