#include "base/cancel.h"

#include <stdatomic.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/lock.h"

struct CancelToken {
    CancelToken *parent;
    atomic_bool is_requested;
    pthread_mutex_t mutex; /* lock order: parent, then child */
    pthread_cond_t condition;
    GPtrArray *children, *sockets;
};

CancelToken *cancel_new(CancelToken *parent) {
    CancelToken *cancel = g_new0(CancelToken, 1);
    cancel->parent = parent;
    pthread_mutex_init(&cancel->mutex, nullptr);
    clock_init_condition(&cancel->condition);
    cancel->children = g_ptr_array_new();
    cancel->sockets = g_ptr_array_new();
    if (parent) {
        SCOPED_LOCK(&parent->mutex);
        cancel->is_requested = parent->is_requested;
        g_ptr_array_add(parent->children, cancel);
    }
    return cancel;
}

void cancel_free(CancelToken *cancel) {
    if (cancel->parent) {
        SCOPED_LOCK(&cancel->parent->mutex);
        g_ptr_array_remove_fast(cancel->parent->children, cancel);
    }
    g_ptr_array_unref(cancel->children);
    g_ptr_array_unref(cancel->sockets);
    pthread_cond_destroy(&cancel->condition);
    pthread_mutex_destroy(&cancel->mutex);
    g_free(cancel);
}

void cancel_request(CancelToken *cancel) {
    SCOPED_LOCK(&cancel->mutex);
    cancel->is_requested = true;
    pthread_cond_broadcast(&cancel->condition);
    for (guint i = 0; i < cancel->sockets->len; i++)
        shutdown(GPOINTER_TO_INT(cancel->sockets->pdata[i]), SHUT_RDWR);
    for (guint i = 0; i < cancel->children->len; i++)
        cancel_request(cancel->children->pdata[i]);
}

bool cancel_is_requested(CancelToken *cancel) {
    return cancel && cancel->is_requested;
}

bool cancel_check(CancelToken *cancel, GError **error) {
    if (cancel_is_requested(cancel))
        return fail_with_code(error, ERROR_CANCELLED, "stopped before the operation completed");
    return true;
}

bool cancel_sleep(CancelToken *cancel, int64_t duration) {
    if (!cancel) {
        g_usleep((gulong)MAX(duration, 0));
        return true;
    }
    int64_t deadline = clock_get_monotonic() + duration;
    SCOPED_LOCK(&cancel->mutex);
    while (!cancel->is_requested && clock_wait_until(&cancel->condition, &cancel->mutex, deadline)) {
    }
    return !cancel->is_requested;
}

void cancel_watch_socket(CancelToken *cancel, int socket) {
    if (!cancel)
        return;
    SCOPED_LOCK(&cancel->mutex);
    g_ptr_array_add(cancel->sockets, GINT_TO_POINTER(socket));
    if (cancel->is_requested)
        shutdown(socket, SHUT_RDWR);
}

void cancel_unwatch_socket(CancelToken *cancel, int socket) {
    if (!cancel)
        return;
    SCOPED_LOCK(&cancel->mutex);
    g_ptr_array_remove_fast(cancel->sockets, GINT_TO_POINTER(socket));
}
