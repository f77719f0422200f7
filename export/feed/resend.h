/* Marks keys on request, so that their documents are published again. Any process may request a resend. */
#pragma once

#include "base/jansson_util.h"
#include "export/document/bind/definition.h"
#include "export/document/value/key_list.h"
#include "export/feed/publish/publisher.h"

/* Marks `keys`, which must be normalized. Sets `*barrier` for publisher_wait_for_delivery. */
[[nodiscard]] bool resend_keys(FeedContext *feed, const FeedDataset *dataset, const ByteSet *keys,
                               DeliveryBarrier *barrier, GError **error);

/* Marks the keys whose root row matches `where`, and adds their count to `*key_count`. A null `where` marks
 * all keys, including those that have a digest but no row. */
[[nodiscard]] bool resend_matching_keys(FeedContext *feed, const FeedDataset *dataset,
                                        const BoundDefinition *definition, Connection *connection,
                                        const char *where, uint64_t *key_count, DeliveryBarrier *barrier,
                                        GError **error);

/* Adds the keys that last failed in `lane` to `keys`; with LANE_COUNT, all failed keys. */
[[nodiscard]] bool resend_list_failed_keys(FeedContext *feed, const FeedDataset *dataset, Lane lane,
                                           ByteSet *keys, GError **error);

/* Fails with the reason of the first of `keys` that is on the failed list. */
[[nodiscard]] bool resend_check_delivered(FeedContext *feed, const FeedDataset *dataset, const ByteSet *keys,
                                          GError **error);

/* Call after delivery. Appends {"sent":N,"deleted":[...]} to `json`, with the members "error" and "failed" if
 * `*failure_count` is not 0, and "skipped_heading" if `list` had one. */
[[nodiscard]] bool resend_append_report(FeedContext *feed, const FeedDataset *dataset, const KeyList *list,
                                        Buffer *json, uint64_t *failure_count, GError **error);
