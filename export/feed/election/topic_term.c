#include "export/feed/election/topic_term.h"

#include "base/lock.h"
#include "export/feed/election/ref_mirror.h"
#include "export/feed/election/topic_replay.h"
#include "export/feed/state/checkpoints.h"
#include "export/feed/state/marks.h"
#include "export/transport/kafka/position.h"
#include "sched/backoff.h"
#include "sched/thread.h"

/* A position that becomes part of the checkpoint once the marks up to `generation` are delivered. */
typedef struct {
    char *position; /* null if there is no candidate */
    int64_t generation;
} PositionCandidate;

struct TopicTerm {
    FeedContext *feed;
    const FeedDataset *dataset;
    FencedWriter *writer, *control_writer;
    CancelToken *cancel, *finish_signal; /* set while the thread runs */
    pthread_t thread;
    _Atomic TopicTermPhase phase;
    _Atomic int64_t reach_time; /* monotonic; of the last successful query of the topic */

    /* Owned by the thread. */
    TopicWatcher *watcher;
    json_t *unsettled_start, *unsettled_end; /* the range of TOPIC_TERM_MARKING */
    PositionCandidate binlog_candidate, settled_candidate;

    pthread_mutex_t mutex; /* guards the members below, which only the thread writes */
    char *binlog_position, *read_gtid_set;
    json_t *settled_position, *end_position;
    int64_t version;
    GError *error;
};

TopicTerm *topic_term_new(FeedContext *feed, const FeedDataset *dataset, FencedWriter *control_writer,
                          const json_t *last_heartbeat) {
    Checkpoint checkpoint = heartbeat_get_checkpoint(last_heartbeat, dataset);
    TopicTerm *term = g_new(TopicTerm, 1);
    *term = (TopicTerm){.feed = feed,
                        .dataset = dataset,
                        .writer = fenced_writer_new(feed->config, dataset->config->topic,
                                                    (RefReplicator){ref_mirror_send, control_writer}),
                        .control_writer = control_writer,
                        .reach_time = clock_get_monotonic(),
                        .mutex = PTHREAD_MUTEX_INITIALIZER,
                        .binlog_position = g_strdup(checkpoint.binlog_position),
                        .read_gtid_set = g_strdup(checkpoint.read_gtid_set),
                        .settled_position = json_deep_copy(checkpoint.settled_position),
                        .end_position = json_deep_copy(checkpoint.end_position),
                        .version = checkpoint.version};
    return term;
}

static json_t *query_end_position(TopicTerm *term, GError **error) {
    if (!term->watcher)
        term->watcher = topic_watcher_new(term->feed->config, error);
    g_auto(DatasetProgress) progress = {};
    if (!term->watcher || !state_read_progress(term->feed->state, term->dataset->scope, &progress, error))
        return nullptr;
    g_autoptr(json_t) digest_position = topic_position_parse(&progress.topic_position);
    json_t *position = topic_replay_get_end(term->feed, term->dataset, term->watcher, digest_position, error);
    if (position)
        term->reach_time = clock_get_monotonic();
    return position;
}

static bool raise_version(void *highest_version, const TopicRecord *record, GError **) {
    *(int64_t *)highest_version = MAX(*(int64_t *)highest_version, record->message.version);
    return true;
}

/* Stores the highest version of the topic. The checkpoint and the state each bound the versions before their
 * position, so only the messages after both are read. */
static bool inherit_version(TopicTerm *term, const json_t *digest_position, GError **error) {
    bool is_checkpoint_usable = !topic_position_exceeds(term->end_position, term->unsettled_end);
    g_autoptr(json_t) start_position =
        topic_position_merge(digest_position, is_checkpoint_usable ? term->end_position : nullptr, true);
    ProgressUpdate update = {.min_version = term->version};
    TopicScan scan = topic_replay_create_scan(term->feed, term->dataset, term->cancel);
    scan.visit = raise_version;
    scan.context = &update.min_version;
    return topic_watcher_read_range(term->watcher, &scan, start_position, term->unsettled_end, error) &&
           state_update_progress(term->feed->state, term->dataset->scope, &update, error);
}

/* Requires that the earlier writers are fenced, so that the topic's end is final. */
static bool inherit_topic(TopicTerm *term, GError **error) {
    g_auto(DatasetProgress) progress = {};
    if (!state_read_progress(term->feed->state, term->dataset->scope, &progress, error))
        return false;
    g_autoptr(json_t) digest_position = topic_position_parse(&progress.topic_position);
    g_autoptr(json_t) stored_position = topic_position_parse(&progress.settled_position);
    json_decref(term->unsettled_start);
    json_decref(term->unsettled_end);
    term->unsettled_start = topic_position_merge(
        digest_position, term->settled_position ? term->settled_position : stored_position, false);
    term->unsettled_end = query_end_position(term, error);
    return term->unsettled_end &&
           topic_replay_check_position(term->feed, term->dataset, term->watcher, digest_position, error) &&
           inherit_version(term, digest_position, error);
}

/* A host that stalled before it fenced the topic may do so after its successor. The probe fails for that
 * host, and the successor fences the topic again. */
static bool enable_writer(TopicTerm *term, GError **error) {
    g_autoptr(json_t) probe = control_header_new(CONTROL_PROBE, "{}");
    if (!fenced_writer_fence(term->writer, term->cancel, error) ||
        !control_record_commit(term->control_writer, (ControlRecord){.header = probe}, term->cancel, error))
        return false;
    if (term->phase == TOPIC_TERM_FENCING && !inherit_topic(term, error))
        return false;
    g_auto(DatasetProgress) progress = {};
    if (!state_read_progress(term->feed->state, term->dataset->scope, &progress, error))
        return false;
    /* Later versions of this state exceed the inherited ones. */
    fenced_writer_enable(term->writer, progress.version);
    if (term->phase == TOPIC_TERM_FENCING)
        term->phase = TOPIC_TERM_MARKING;
    return true;
}

/* Sets `*position`, which the caller frees, to the candidate's if the marks in the lanes up to `last_lane`
 * are delivered. */
static bool take_candidate(TopicTerm *term, PositionCandidate *candidate, Lane last_lane, char **position,
                           GError **error) {
    bool is_delivered = candidate->position != nullptr;
    for (Lane lane = 0; lane <= last_lane && is_delivered; lane++)
        if (!state_check_delivery(term->feed->state, term->dataset->scope, lane, candidate->generation,
                                  &is_delivered, error))
            return false;
    if (is_delivered) {
        g_free(*position);
        *position = g_steal_pointer(&candidate->position);
    }
    return true;
}

/* Sets `*position` to the newer of `*candidate` and `latest` that is delivered, if either is. */
static bool advance_candidate(TopicTerm *term, PositionCandidate *candidate, PositionCandidate latest,
                              Lane last_lane, char **position, GError **error) {
    if (!take_candidate(term, candidate, last_lane, position, error))
        return false;
    if (candidate->position)
        return true;
    *candidate = (PositionCandidate){g_strdup(latest.position), latest.generation};
    return take_candidate(term, candidate, last_lane, position, error);
}

/* The key of a message is marked until its batch is committed and stored. So once the marks that were pending
 * after the query of a position are delivered, the digests reflect that position, and it is settled. */
static bool update_checkpoint(TopicTerm *term, GError **error) {
    State *state = term->feed->state;
    g_autoptr(json_t) end_position = query_end_position(term, error);
    g_auto(DatasetProgress) progress = {};
    if (!end_position || !state_read_progress(state, term->dataset->scope, &progress, error))
        return false;
    g_autofree char *end_text = json_dumps(end_position, JSON_COMPACT);
    g_autofree char *binlog_position = nullptr, *settled_text = nullptr;
    PositionCandidate latest_binlog = {(char *)buffer_get_string(&progress.binlog_position),
                                       progress.generation};
    if (!advance_candidate(term, &term->binlog_candidate, latest_binlog, LANE_CHANGE, &binlog_position,
                           error) ||
        !advance_candidate(term, &term->settled_candidate, (PositionCandidate){end_text, progress.generation},
                           LANE_COUNT - 1, &settled_text, error))
        return false;
    ProgressUpdate update = {.topic_position = settled_text, .settled_position = settled_text};
    g_autoptr(json_t) settled_position = settled_text ? json_loads(settled_text, 0, nullptr) : nullptr;
    g_autoptr(json_t) stored_position = topic_position_parse(&progress.settled_position);
    if (settled_position && !kafka_position_has_equal_offsets(settled_position, stored_position) &&
        !state_update_progress(state, term->dataset->scope, &update, error))
        return false;
    SCOPED_LOCK(&term->mutex);
    if (binlog_position) {
        g_free(term->binlog_position);
        term->binlog_position = g_steal_pointer(&binlog_position);
    }
    if (settled_position) {
        json_decref(term->settled_position);
        term->settled_position = g_steal_pointer(&settled_position);
    }
    g_free(term->read_gtid_set);
    term->read_gtid_set = g_strdup(buffer_get_string(&progress.read_gtid_set));
    json_decref(term->end_position);
    term->end_position = g_steal_pointer(&end_position);
    term->version = progress.version;
    return true;
}

static bool maintain_topic(TopicTerm *term, GError **error) {
    if (!fenced_writer_is_enabled(term->writer) && !enable_writer(term, error)) {
        fenced_writer_disable(term->writer, *error);
        json_decref(query_end_position(term, nullptr)); /* an unwritable topic is not unreachable */
        return false;
    }
    /* These messages may have been aborted, or the digests may not reflect them. */
    if (term->phase == TOPIC_TERM_MARKING &&
        !topic_replay_mark_keys(term->feed, term->dataset, term->watcher, term->unsettled_start,
                                term->unsettled_end, term->cancel, error))
        return false;
    term->phase = TOPIC_TERM_CURRENT;
    return update_checkpoint(term, error);
}

static void set_error(TopicTerm *term, const GError *term_error) {
    SCOPED_LOCK(&term->mutex);
    g_clear_error(&term->error);
    term->error = term_error ? g_error_copy(term_error) : nullptr;
}

static void *run_term(void *argument) {
    TopicTerm *term = argument;
    g_autofree char *activity = g_strdup_printf("control the topic `%s`", term->dataset->config->topic);
    Backoff backoff = {};
    do {
        g_autoptr(GError) local_error = nullptr;
        if (maintain_topic(term, &local_error))
            backoff_record_success(&backoff, activity);
        else
            backoff_record_failure(&backoff, activity, local_error);
        set_error(term, local_error);
        if (error_has_code(local_error, ERROR_POSITION_LOST)) {
            term->phase = TOPIC_TERM_POSITION_LOST;
            return nullptr;
        }
    } while (cancel_sleep(term->finish_signal, heartbeat_get_interval(term->feed->config)));
    /* After a failure the last checkpoint is still valid. */
    if (term->phase == TOPIC_TERM_CURRENT && !cancel_is_requested(term->cancel))
        update_checkpoint(term, nullptr);
    term->phase = TOPIC_TERM_FINISHED;
    return nullptr;
}

void topic_term_start(TopicTerm *term, CancelToken *cancel) {
    term->cancel = cancel;
    term->finish_signal = cancel_new(cancel);
    term->thread = thread_start("topic-term", run_term, term);
}

void topic_term_finish(TopicTerm *term) {
    cancel_request(term->finish_signal);
}

void topic_term_free(TopicTerm *term) {
    if (term->finish_signal) {
        pthread_join(term->thread, nullptr);
        cancel_free(term->finish_signal);
    }
    g_clear_pointer(&term->watcher, topic_watcher_free);
    fenced_writer_free(term->writer);
    json_decref(term->unsettled_start);
    json_decref(term->unsettled_end);
    json_decref(term->settled_position);
    json_decref(term->end_position);
    g_free(term->binlog_candidate.position);
    g_free(term->settled_candidate.position);
    g_free(term->binlog_position);
    g_free(term->read_gtid_set);
    g_clear_error(&term->error);
    g_free(term);
}

FencedWriter *topic_term_get_writer(TopicTerm *term) {
    return term->writer;
}

json_t *topic_term_get_checkpoint(TopicTerm *term) {
    SCOPED_LOCK(&term->mutex);
    int64_t unreached_duration = clock_get_monotonic() - term->reach_time;
    return checkpoint_to_json(&(Checkpoint){
        .binlog_position = term->binlog_position,
        .read_gtid_set = term->read_gtid_set,
        .settled_position = term->settled_position,
        .end_position = term->end_position,
        .version = term->version,
        .is_unreachable = term->error && unreached_duration > term->feed->config->feed.failover_timeout});
}

TopicTermPhase topic_term_get_phase(TopicTerm *term) {
    return term->phase;
}

GError *topic_term_get_error(TopicTerm *term) {
    SCOPED_LOCK(&term->mutex);
    return term->error ? g_error_copy(term->error) : nullptr;
}
