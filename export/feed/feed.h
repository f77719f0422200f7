/* Starts and stops all threads of the feed: publisher, change capture, sweeper and dictionary refresher. */
#pragma once

#include "export/feed/publish/publisher.h"
#include "export/feed/repair/dictionary_refresher.h"
#include "export/feed/repair/sweeper.h"

/* A running feed, which retries after every failure. */
typedef struct {
    FeedContext *context;
    CaptureMode mode;    /* never `auto` */
    CancelToken *cancel; /* also requested by a failover; then stop this feed and start another */
    Publisher *publisher;
    Sweeper *sweeper;
    DictionaryRefresher *refresher;
    pthread_t capture_thread;
} Feed;

/* Waits while the database is down. Fails with ERROR_BUSY if another process publishes, and if no dataset can
 * be bound. With FAILOVER_AUTO, stands by until this host is elected. */
Feed *feed_start(FeedContext *context, CancelToken *cancel, GError **error);
void feed_stop(Feed *feed);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Feed, feed_stop)

/* Delivers every change committed before the call, then stops. Fails if any key is on the failed list, or,
 * after delivering the others, if a dataset cannot be bound. */
[[nodiscard]] bool feed_run_once(FeedContext *context, CancelToken *cancel, GError **error);

const char *capture_mode_get_name(CaptureMode mode);
