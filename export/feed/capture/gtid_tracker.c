#include "export/feed/capture/gtid_tracker.h"

#include "base/clock.h"

constexpr int64_t CHECKPOINT_INTERVAL = 250 * MILLISECOND;

void gtid_tracker_start(GtidTracker *tracker, const char *gtid_set) {
    gtid_tracker_clear(tracker);
    tracker->gtid_set = g_strdup(gtid_set);
}

void gtid_tracker_clear(GtidTracker *tracker) {
    g_free(tracker->gtid_set);
    gtid_checkpoint_clear(&tracker->checkpoint);
    *tracker = (GtidTracker){};
}

bool gtid_tracker_advance(GtidTracker *tracker, Connection *connection, const LogPosition *position,
                          int64_t now, GError **error) {
    GtidCheckpoint *checkpoint = &tracker->checkpoint;
    if (!tracker->is_checkpoint_ahead) {
        if (now < tracker->next_read_time || position_compare(position, &checkpoint->log_end) <= 0)
            return true;
        if (!gtid_checkpoint_read(checkpoint, connection, error))
            return false;
        tracker->next_read_time = now + CHECKPOINT_INTERVAL;
    }
    tracker->is_checkpoint_ahead = position_compare(position, &checkpoint->log_end) < 0;
    if (tracker->is_checkpoint_ahead)
        return true;
    tracker->is_unsaved |= g_strcmp0(tracker->gtid_set, checkpoint->gtid_set) != 0;
    g_free(tracker->gtid_set);
    tracker->gtid_set = g_steal_pointer(&checkpoint->gtid_set);
    return true;
}
