#include "export/feed/election/heartbeat.h"

#include "export/feed/state/checkpoints.h"

constexpr int64_t MIN_HEARTBEATS_PER_TIMEOUT = 5;

json_t *checkpoint_to_json(const Checkpoint *checkpoint) {
    return json_pack("{ss* ss* so* so* sI sb}", "binlog", checkpoint->binlog_position, "read_gtids",
                     checkpoint->read_gtid_set, "settled", json_deep_copy(checkpoint->settled_position),
                     "end", json_deep_copy(checkpoint->end_position), "version",
                     (json_int_t)checkpoint->version, "unreachable", checkpoint->is_unreachable);
}

int64_t heartbeat_get_interval(const Config *config) {
    return MIN(SECOND, config->feed.failover_timeout / MIN_HEARTBEATS_PER_TIMEOUT);
}

json_t *heartbeat_new(const char *term_id, const Server *server, bool is_resigning, json_t *checkpoints) {
    return control_header_new(CONTROL_HEARTBEAT, "{ss so so so sb sb so}", "term", term_id, "host",
                              jansson_new_string(g_get_host_name()), "server_id",
                              jansson_new_string(server->source.pinned_server), "server",
                              jansson_new_string(server->name), "writable", server->is_writable, "resigning",
                              is_resigning, "topics", checkpoints);
}

HeartbeatSender heartbeat_get_sender(const json_t *heartbeat) {
    return (HeartbeatSender){.term_id = control_get_string(heartbeat, "term"),
                             .host_name = control_get_string(heartbeat, "host"),
                             .server_id = control_get_string(heartbeat, "server_id"),
                             .server_name = control_get_string(heartbeat, "server"),
                             .is_writable = json_is_true(json_object_get(heartbeat, "writable")),
                             .is_resigning = json_is_true(json_object_get(heartbeat, "resigning"))};
}

Checkpoint heartbeat_get_checkpoint(const json_t *heartbeat, const FeedDataset *dataset) {
    const json_t *json = json_object_get(json_object_get(heartbeat, "topics"), dataset->config->topic);
    return (Checkpoint){.binlog_position = json_string_value(json_object_get(json, "binlog")),
                        .read_gtid_set = json_string_value(json_object_get(json, "read_gtids")),
                        .settled_position = json_object_get(json, "settled"),
                        .end_position = json_object_get(json, "end"),
                        .version = control_get_integer(json, "version"),
                        .is_unreachable = json_is_true(json_object_get(json, "unreachable"))};
}

bool heartbeat_check_is_own(const json_t *heartbeat, FeedContext *feed, bool *is_own, GError **error) {
    g_auto(Buffer) term_id = {};
    if (!state_read_election_value(feed->state, ELECTION_TERM, &term_id, error))
        return false;
    *is_own =
        term_id.size && g_str_equal(buffer_get_string(&term_id), heartbeat_get_sender(heartbeat).term_id);
    return true;
}

bool heartbeat_adopt_checkpoint(const json_t *heartbeat, FeedContext *feed, const FeedDataset *dataset,
                                GError **error) {
    Checkpoint checkpoint = heartbeat_get_checkpoint(heartbeat, dataset);
    g_autofree char *settled_position =
        checkpoint.settled_position ? json_dumps(checkpoint.settled_position, JSON_COMPACT) : nullptr;
    ProgressUpdate update = {.binlog_position = checkpoint.binlog_position,
                             .read_gtid_set = checkpoint.read_gtid_set,
                             .settled_position = settled_position,
                             .min_version = checkpoint.version};
    return state_update_progress(feed->state, dataset->scope, &update, error);
}
