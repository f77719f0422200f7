/* Marks the root keys of rows whose `updated_column` is recent. Polling cannot detect deletes, a row's
 * previous parent, or a commit long after its timestamp; sweeps detect those. */
#pragma once

#include "export/feed/context/binding.h"

constexpr int64_t POLL_INTERVAL = 10 * SECOND; /* default */

/* The column that polling reads for `node`; null if there is none. */
const Column *poll_get_column(const Node *node);

/* Whether each value of `column` identifies one instant. Otherwise polling assumes that values are written in
 * UTC or in the server's time zone. */
bool poll_column_has_time_zone(const Column *column);

/* Whether any node of `definitions` (BoundDefinition) has a column to poll. */
bool poll_has_any_column(const GPtrArray *definitions);

/* Polls one dataset once. The first poll only sets the watermark, so a sweep must follow it. */
[[nodiscard]] bool poll_dataset(FeedContext *feed, const FeedDataset *dataset, const Trace *trace,
                                Connection *connection, GError **error);

/* Polls every dataset at its interval until cancelled. */
void poll_capture_run(FeedContext *feed, CancelToken *cancel);
