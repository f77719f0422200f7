/* Initializes a dataset's digests to match a consumer's documents: the newest run and the messages published
 * since. The binary log is then read from that run's position. */
#pragma once

#include "base/file.h"
#include "export/feed/context/context.h"
#include "export/feed/publish/term.h"
#include "export/transport/transport.h"

/* Bootstraps each dataset that has no state, or whose destination has changed. If its Kafka topic cannot be
 * read while another responds, only its runs are loaded, and its stored position precedes the unread
 * messages. */
[[nodiscard]] bool bootstrap_datasets(FeedContext *feed, CancelToken *cancel, GError **error);

/* Marks the keys on which the run in `run_directory` and the digests differ. */
[[nodiscard]] bool bootstrap_mark_differences(FeedContext *feed, const FeedDataset *dataset,
                                              const char *run_directory, GError **error);

/* Requires Kafka and the lease. Applies the messages that another host has published to the digests of
 * `dataset`, and passes them to `election`. Stores the end position of the topic. */
[[nodiscard]] bool bootstrap_catch_up(FeedContext *feed, const FeedDataset *dataset, TermElection *election,
                                      CancelToken *cancel, GError **error);

/* Whether `cause` may apply to one topic only: an outage, or a missing ACL. */
bool bootstrap_is_topic_error(const GError *cause);

/* Held during a bootstrap, and by an export from its comparison until its run is visible. So every run is
 * either read by a bootstrap or compared. */
FileLock *bootstrap_acquire_lock(const Config *config, CancelToken *cancel, GError **error);
