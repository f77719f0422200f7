/* A cancellation token. Thread-safe; a null CancelToken is never requested. */
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct CancelToken CancelToken;

/* Cancelling `parent` also cancels the new token. `parent` may be null, and must outlive the token. */
CancelToken *cancel_new(CancelToken *parent);
void cancel_free(CancelToken *cancel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CancelToken, cancel_free)

void cancel_request(CancelToken *cancel);
bool cancel_is_requested(CancelToken *cancel);

/* Fails with ERROR_CANCELLED if cancellation was requested. */
[[nodiscard]] bool cancel_check(CancelToken *cancel, GError **error);

/* Sleeps for `duration` microseconds. Returns false, early, if cancellation is requested. */
bool cancel_sleep(CancelToken *cancel, int64_t duration);

/* A cancellation request shuts `socket` down, which wakes a thread blocked on it. */
void cancel_watch_socket(CancelToken *cancel, int socket);
void cancel_unwatch_socket(CancelToken *cancel, int socket);
