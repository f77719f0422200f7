/* Starts the feed inside the service, retries failed starts, and pauses and resumes it. Thread-safe. */
#pragma once

#include "export/feed/feed.h"
#include "export/service/status.h"

typedef struct FeedSupervisor FeedSupervisor;

/* `state` is FEED_STARTING, FEED_PAUSED or FEED_STANDBY. FEED_STARTING becomes FEED_PAUSED if the pause
 * marker exists. */
FeedSupervisor *feed_supervisor_new(FeedContext *feed_context, FeedState state, CancelToken *cancel);

/* Stops the feed permanently and joins its thread; the state remains readable. Returns the initial state for
 * the next supervisor, or FEED_OFF if no dataset has a feed. */
FeedState feed_supervisor_stop(FeedSupervisor *supervisor);
void feed_supervisor_free(FeedSupervisor *supervisor);

FeedState feed_supervisor_get_state(FeedSupervisor *supervisor);

/* Writes the pause marker, and returns after publishing has stopped. The feed is paused even if the marker
 * cannot be written; see FeedView.marker_error. */
void feed_supervisor_pause(FeedSupervisor *supervisor);

/* Removes the pause marker, and waits up to 3 seconds for the feed to start. */
void feed_supervisor_resume(FeedSupervisor *supervisor);

/* Fails with ERROR_BUSY if a sweep of `dataset` is running or requested. */
[[nodiscard]] bool feed_supervisor_request_sweep(FeedSupervisor *supervisor, const FeedDataset *dataset,
                                                 GError **error);

/* See sweeper_cancel_sweep. */
[[nodiscard]] bool feed_supervisor_cancel_sweep(FeedSupervisor *supervisor, const FeedDataset *dataset,
                                                int64_t *postponed_until, GError **error);

/* Waits for the refresh of `config->dictionaries[dictionary_index]`. Fails with ERROR_UNAVAILABLE if the
 * refresh fails or the feed is not running. */
[[nodiscard]] bool feed_supervisor_refresh_dictionary(FeedSupervisor *supervisor, size_t dictionary_index,
                                                      uint64_t *entry_count, GError **error);

/* Valid until feed_supervisor_unlock. Lock order: the supervisor mutex, then the state mutex. */
typedef struct {
    FeedState state;
    Feed *feed;                 /* null unless it is running */
    const GError *start_error;  /* of the last start, while the feed is starting */
    const GError *marker_error; /* why the pause marker may not match `state` */
} FeedView;

FeedView feed_supervisor_lock(FeedSupervisor *supervisor);
void feed_supervisor_unlock(FeedSupervisor *supervisor);
