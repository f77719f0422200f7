/* Reloads each dictionary at its `refresh` interval, on a dedicated thread.
 *
 * If the binary log contains every change to a dictionary, the dictionary is stored in the publisher's cache,
 * and row events invalidate it. Otherwise a cached copy could be stale, so the publisher queries the server,
 * and a refresh marks the root keys of the entries whose hashes differ from the stored ones. */
#pragma once

#include "export/feed/context/context.h"

typedef struct DictionaryRefresher DictionaryRefresher;

typedef struct {
    uint64_t entry_count, size;
    int64_t refresh_time;   /* 0 before the first */
    uint64_t attempt_count; /* completed attempts */
    bool cached;
    char *error_message; /* of the last attempt; the caller frees it */
} DictionaryStatus;

DictionaryRefresher *dictionary_refresher_start(FeedContext *feed, CaptureMode mode, CancelToken *cancel);

/* For a single pass over the binary log: fills the cache, and leaves other dictionaries to sweeps. Starts
 * after a delay, because a short pass is faster without the cache. */
DictionaryRefresher *dictionary_refresher_start_for_cache(FeedContext *feed, CancelToken *cancel);

/* Joins the thread. First request the `cancel` that was passed to the start function. */
void dictionary_refresher_free(DictionaryRefresher *refresher);

/* `dictionary_index` is an index into `config->dictionaries`. */
DictionaryStatus dictionary_refresher_get_status(DictionaryRefresher *refresher, size_t dictionary_index);

/* Requests an immediate refresh, which is complete once `attempt_count` reaches the returned value. */
uint64_t dictionary_refresher_request_refresh(DictionaryRefresher *refresher, size_t dictionary_index);
