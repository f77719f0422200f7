/* The keys whose newest version an index has rejected. The list is stored in the index's record, and each
 * document in a local file, from which it is retried. Thread-safe. */
#pragma once

#include "base/jansson_util.h"
#include "export/transport/message/message.h"

/* Further rejections are only counted, because the record is part of the cluster state. */
constexpr size_t MAX_LISTED_REJECTION_COUNT = 1'000;

typedef struct Rejections Rejections;

/* Restores the list from `record`. `directory` holds the documents, and is created on demand. */
Rejections *rejections_new(const char *directory, const json_t *record);
void rejections_free(Rejections *rejections);

/* Stores the list in `record`. Returns whether that changed `record`. */
bool rejections_store(Rejections *rejections, json_t *record);

/* Returns false if `message` is listed already, as after a retry. */
bool rejections_add(Rejections *rejections, const Message *message, const char *reason);

/* Removes `key` unless it is listed with a later version than `version`, which the index has accepted. */
void rejections_remove(Rejections *rejections, Bytes key, int64_t version);

typedef struct {
    uint64_t count;
    uint64_t unretryable_count; /* not listed, or without a local document; a new load repairs them */
    int64_t start_time;         /* since when `count` is not 0, in this process */
} RejectionSummary;

RejectionSummary rejections_get_summary(Rejections *rejections);

/* Returns the first `max_count` keys in byte order, as an array of {key, reason, attempts}. */
json_t *rejections_list(Rejections *rejections, size_t max_count);

/* Passes each listed message to `retry` if a retry is due, without holding the lock. Stops at an error. */
[[nodiscard]] bool rejections_retry_if_due(Rejections *rejections,
                                           bool (*retry)(void *context, const Message *message,
                                                         GError **error),
                                           void *context, GError **error);
