#include "export/feed/min_version.h"

#include "export/feed/context/context.h"
#include "export/feed/state/datasets.h"
#include "export/feed/state/reports.h"
#include "export/run/change_checkpoint.h"
#include "export/transport/transport.h"

/* A batch gets its version before it reads the database, so it can carry a change that follows the snapshot.
 * Capture, or the comparison with the run, then normally publishes the key again. This margin also covers a
 * change that neither detects. */
constexpr int64_t OPEN_BATCH_MARGIN = MINUTE;

int64_t min_version_compute(VersionEvidence evidence, int64_t now) {
    int64_t min_version = evidence.max_version + 1;
    if (evidence.may_have_open_batch)
        min_version = MIN(min_version, MAX(now, evidence.max_version) - OPEN_BATCH_MARGIN);
    return MAX(min_version, evidence.gap_version + 1);
}

typedef struct {
    const DatasetConfig *dataset;
    VersionEvidence *evidence;
} StateQuery;

/* The version is read first: a batch that has one is complete if no key is pending afterwards. */
static bool read_state(void *context, FeedContext *feed, GError **error) {
    const StateQuery *query = context;
    const FeedDataset *dataset = feed_find_dataset(feed, query->dataset->name, error);
    g_auto(Buffer) position = {};
    FeedCounts counts;
    if (!dataset ||
        !state_read_topic_progress(feed->state, dataset->scope, &position, &query->evidence->max_version,
                                   error) ||
        !state_read_counts(feed->state, &dataset->scope, 1, &counts, error))
        return false;
    query->evidence->may_have_open_batch = counts.pending > 0;
    return true;
}

bool min_version_read(const Config *config, const DatasetConfig *dataset, CancelToken *cancel,
                      int64_t *min_version, GError **error) {
    VersionEvidence evidence = {};
    if (dataset->topic && feed_has_state(config) &&
        !feed_run_with_context(config, read_state, &(StateQuery){dataset, &evidence}, false, cancel, error))
        return false;
    g_autoptr(GPtrArray) checkpoints = change_checkpoint_list(config, dataset, error);
    if (!checkpoints)
        return false;
    bool may_have_other_publisher = config->feed.standby || config->feed.failover == FAILOVER_AUTO;
    for (guint i = 0; i < checkpoints->len; i++) {
        const ChangeCheckpoint *checkpoint = checkpoints->pdata[i];
        may_have_other_publisher |= checkpoint->max_version > evidence.max_version;
        evidence.max_version = MAX(evidence.max_version, checkpoint->max_version);
        evidence.gap_version = MAX(evidence.gap_version, checkpoint->gap_version);
    }
    evidence.may_have_open_batch |= may_have_other_publisher && transport_uses_kafka(config);
    *min_version = min_version_compute(evidence, clock_get_realtime());
    return true;
}
