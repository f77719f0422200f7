/* Excludes publishers on other database servers, which the lease cannot, by the terms in the Kafka topics.
 * Does nothing for feed files. Only the publisher's thread calls these functions, unless stated. */
#pragma once

#include "export/feed/context/context.h"
#include "export/transport/transport.h"

/* One term. Requires a pinned server and the publisher's file lock. */
typedef struct Fence Fence;
Fence *fence_new(FeedContext *feed, CancelToken *stop_signal, GError **error);
void fence_free(Fence *fence);

/* Call after each lease_acquire. Applies other hosts' messages to the state, and starts the term if it has
 * not started. Fails like fence_check, or if the server is read-only and another host recently published from
 * a writable one. A topic that cannot be read is skipped unless none can: see fence_get_topic_error. */
[[nodiscard]] bool fence_catch_up(Fence *fence, GError **error);

/* Starts a thread that marks the keys of other hosts' messages for publishing, until one of them outranks
 * this term. `transport` must have had no delivery, and must be closed before fence_stop_watching. */
[[nodiscard]] bool fence_start_watching(Fence *fence, Transport *transport, GError **error);
void fence_stop_watching(Fence *fence);

/* Returns a copy of the reason why `dataset` must not be published yet, or null. It is set for a topic that
 * fence_catch_up skipped, until the thread has marked the keys of its unread messages. Thread-safe. */
GError *fence_get_topic_error(Fence *fence, const FeedDataset *dataset);

/* Requested when the term is lost, or with `stop_signal`. */
CancelToken *fence_get_signal(Fence *fence);

/* Fails once the term is lost, which is permanent. The message names the other host and both servers. */
[[nodiscard]] bool fence_check(Fence *fence, GError **error);
