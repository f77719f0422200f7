/* Which runs of a dataset need no further push to a destination: RUNS_DIRECTORY/.deliveries/DESTINATION.json.
 * A record that is damaged, or was written for another URL, format or use of `changes`, counts as empty;
 * pushes are idempotent. `directory` is the dataset's directory of runs, and `runs` the result of runs_list
 * for it. */
#pragma once

#include "base/clock.h"
#include "base/file.h"
#include "export/run/runs.h"

/* How long local retention waits for a destination. */
constexpr int64_t MAX_UNDELIVERED_AGE = 7 * DAY;

/* Returns the path of the destination's file with `extension`, which the caller frees. */
char *delivery_record_format_path(const char *directory, const DestinationConfig *destination,
                                  const char *extension);

/* Serializes the pushes of one dataset to `destination`. Waits until `cancel` is requested. */
FileLock *delivery_record_acquire_lock(const char *directory, const DestinationConfig *destination,
                                       CancelToken *cancel, GError **error);

/* Returns the last run of each day unless it is recorded, newest first, borrowed from `runs`. Needs no lock.
 */
GPtrArray *delivery_record_list_pending(const char *directory, const DestinationConfig *destination,
                                        const GPtrArray *runs, GError **error);

/* Returns the name of the newest recorded run, borrowed from `runs`; null if there is none, or the record
 * cannot be read. */
const char *delivery_record_find_newest(const char *directory, const DestinationConfig *destination,
                                        const GPtrArray *runs);

/* Records `run` durably, and drops the entries of runs that no longer exist. Requires the lock. */
[[nodiscard]] bool delivery_record_add_run(const char *directory, const DestinationConfig *destination,
                                           const GPtrArray *runs, const Run *run, GError **error);
