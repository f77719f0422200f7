/* A run's `min_version`: the feed's messages from that version on bring the run up to date.
 *
 * A value that is too high would lose a change. One that is too low only lays older messages over the run,
 * which the feed has superseded wherever they differ from it. So the value is derived from versions that are
 * known to have been assigned, which every later version exceeds, and no clock can raise it. */
#pragma once

#include "base/cancel.h"
#include "config/config.h"

typedef struct {
    int64_t max_version; /* the highest that this host knows to have been assigned; 0 if none */
    int64_t gap_version; /* messages up to it may have lost their successors at a destination; 0 if none */
    bool may_have_open_batch; /* a batch with a version up to `max_version` may yet read the database */
} VersionEvidence;

/* `now` is the wall-clock time. */
int64_t min_version_compute(VersionEvidence evidence, int64_t now);

/* Call before the run's feed position and snapshot are taken. */
[[nodiscard]] bool min_version_read(const Config *config, const DatasetConfig *dataset, CancelToken *cancel,
                                    int64_t *min_version, GError **error);
