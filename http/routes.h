/* The HTTP API. Handlers run on worker pools, never on a socket thread. */
#pragma once

#include "http/request.h"

/* Sets the response, or fails and leaves the error response to the caller. */
typedef bool (*RouteHandler)(Request *request, GError **error);

/* The pool that runs a handler. They are separate so that a database outage does not delay the status, and
 * a blocked feed state does not delay downloads. */
typedef enum {
    ROUTE_POOL_DOWNLOAD, /* never blocks on the feed state or the database */
    ROUTE_POOL_STATUS,   /* can block on the feed state */
    ROUTE_POOL_BLOCKING, /* can also block on the database or a delivery */
    ROUTE_POOL_DOCUMENT, /* builds documents, so its thread count limits their memory */
    ROUTE_POOL_COUNT,
} RoutePool;

typedef struct {
    const char *path; /* `*` matches one segment */
    RouteHandler handler;
    RouteHandler delete_handler; /* null unless the path of a POST route also supports DELETE */
    bool is_post;
    bool is_monitoring;  /* open to every local account if no token is configured */
    bool is_public;      /* needs no token, so it must serve no data */
    bool accepts_ticket; /* a ticket in the query replaces the token */
    RoutePool pool;
} Route;

/* Returns null if no route matches the path. */
const Route *routes_find(const Request *request);
