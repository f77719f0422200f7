#include "export/feed/election/control_reader.h"

#include "export/feed/election/ref_mirror.h"
#include "export/feed/state/checkpoints.h"
#include "export/transport/kafka/control_topic.h"
#include "export/transport/kafka/topic_watcher.h"

constexpr int64_t POSITION_SAVE_INTERVAL = 10 * SECOND;

struct ControlReader {
    FeedContext *feed;
    TopicWatcher *watcher;
    RefMirror *mirror;
    json_t *position; /* null is the oldest retained record */
    json_t *heartbeat;
    int64_t next_save_time;

    /* Of the current poll. */
    ControlHandler handler;
    bool has_new_heartbeat;
};

ControlReader *control_reader_new(FeedContext *feed, GError **error) {
    g_auto(Buffer) position = {};
    if (!state_read_election_value(feed->state, ELECTION_CONTROL_POSITION, &position, error))
        return nullptr;
    TopicWatcher *watcher = topic_watcher_new(feed->config, error);
    if (!watcher)
        return nullptr;
    ControlReader *reader = g_new(ControlReader, 1);
    *reader = (ControlReader){.feed = feed,
                              .watcher = watcher,
                              .mirror = ref_mirror_new(feed->config),
                              .position = topic_position_parse(&position)};
    return reader;
}

void control_reader_free(ControlReader *reader) {
    topic_watcher_free(reader->watcher);
    ref_mirror_free(reader->mirror);
    json_decref(reader->position);
    json_decref(reader->heartbeat);
    g_free(reader);
}

static bool handle_record(void *context, const TopicRecord *topic_record, GError **error) {
    ControlReader *reader = context;
    ControlRecord record;
    if (!control_record_parse(topic_record->message.document, &record))
        return true;
    g_autoptr(json_t) header = record.header;
    if (control_record_has_type(record, CONTROL_HEARTBEAT)) {
        json_decref(reader->heartbeat);
        reader->heartbeat = g_steal_pointer(&header);
        reader->has_new_heartbeat = true;
        ref_mirror_expire_documents(reader->mirror);
    } else if (control_record_has_type(record, CONTROL_REF)) {
        ref_mirror_add_chunk(reader->mirror, record);
    } else if (reader->handler.handle) {
        return reader->handler.handle(reader->handler.context, record, error);
    }
    return true;
}

static bool save_position_if_due(ControlReader *reader, GError **error) {
    if (!reader->position || clock_get_monotonic() < reader->next_save_time)
        return true;
    reader->next_save_time = clock_get_monotonic() + POSITION_SAVE_INTERVAL;
    g_autofree char *position = json_dumps(reader->position, JSON_COMPACT);
    return state_save_election_value(reader->feed->state, ELECTION_CONTROL_POSITION, position, error);
}

static json_t *get_end_position(ControlReader *reader, const TopicScan *scan, GError **error) {
    g_autoptr(json_t) end_position = topic_watcher_get_end(reader->watcher, scan->topic, error);
    if (!end_position || topic_position_count_partitions(end_position))
        return g_steal_pointer(&end_position);
    /* The new topic is empty, and its leader may not be elected yet. */
    return control_topic_create(reader->feed->config, false, error) ? g_steal_pointer(&end_position)
                                                                    : nullptr;
}

bool control_reader_poll(ControlReader *reader, ControlHandler handler, CancelToken *cancel, GError **error) {
    const FeedConfig *config = &reader->feed->config->feed;
    TopicScan scan = {.topic = config->control_topic,
                      .cancel = cancel,
                      .fetch_timeout = config->failover_timeout,
                      .visit = handle_record,
                      .context = reader};
    g_autoptr(json_t) end_position = get_end_position(reader, &scan, error);
    if (!end_position)
        return false;
    if (topic_position_exceeds(reader->position, end_position)) /* the topic was created again */
        g_clear_pointer(&reader->position, json_decref);
    bool was_idle = ref_mirror_is_idle(reader->mirror);
    reader->handler = handler;
    reader->has_new_heartbeat = false;
    if (!topic_watcher_read_range(reader->watcher, &scan, reader->position, end_position, error))
        return false;
    /* After a restart, the first poll must find a heartbeat, and the first chunk of each unfinished ref. */
    if (was_idle && reader->has_new_heartbeat && !save_position_if_due(reader, error))
        return false;
    json_decref(reader->position);
    reader->position = g_steal_pointer(&end_position);
    return true;
}

json_t *control_reader_get_heartbeat(const ControlReader *reader) {
    return reader->heartbeat;
}
