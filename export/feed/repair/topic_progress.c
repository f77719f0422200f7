#include "export/feed/repair/topic_progress.h"

#include <inttypes.h>

#include "base/log.h"
#include "export/feed/state/datasets.h"
#include "export/run/digest_file.h"
#include "export/run/runs.h"
#include "export/transport/kafka/inspect.h"
#include "export/transport/kafka/position.h"

static bool add_run_key(void *diff, Bytes key, Digest, GError **) {
    digest_diff_add_observed(diff, key, 0); /* differs from the stored digest */
    return true;
}

/* A key that only a run has was deleted, and its delete was lost with the topic. */
static bool mark_all_keys(PendingKeyWriter *writer, GError **error) {
    g_autofree char *directory = runs_get_directory(writer->feed->config, writer->dataset->config->name);
    g_autoptr(GPtrArray) runs = runs_list(directory, error);
    if (!runs)
        return false;
    g_autoptr(DigestDiff) diff = digest_diff_new(writer->feed->state, writer->dataset->scope);
    for (guint i = 0; i < runs->len; i++) {
        const Run *run = runs->pdata[i];
        g_autofree char *path = g_build_filename(run->path, DIGESTS_NAME, nullptr);
        g_autoptr(GError) read_error = nullptr;
        if (!digest_file_read(path, add_run_key, diff, &read_error))
            log_warning("the deletes since the run %s are not published again: %s", run->name,
                        error_get_message(read_error));
    }
    return pending_key_writer_add_differences(writer, diff, error);
}

json_t *topic_progress_reset(FeedContext *feed, const FeedDataset *dataset, const char *reason,
                             GError **error) {
    g_auto(PendingKeyWriter) writer = {.feed = feed, .dataset = dataset, .lane = LANE_SWEEP};
    if (!mark_all_keys(&writer, error))
        return nullptr;
    g_autoptr(json_t) position = json_pack("{ss s{}}", "topic", dataset->config->topic, "offsets");
    g_autofree char *position_text = json_dumps(position, JSON_COMPACT);
    if (!state_reset_topic_progress(feed->state, dataset->scope, position_text, error))
        return nullptr;
    log_warning("%s, so %" PRIu64 " keys are published again; run `rowfold export %s` for a run with a valid "
                "feed position",
                reason, writer.count, dataset->config->name);
    return g_steal_pointer(&position);
}

/* The position of an empty topic is also valid in a re-created one, which the deliveries since then reveal.
 */
static json_t *query_end_position(KafkaInspector *inspector, const char *topic, const json_t *position,
                                  bool has_delivered, CancelToken *cancel, GError **error) {
    g_autoptr(json_t) end_position =
        kafka_inspector_get_end_position(inspector, topic, position, cancel, error);
    if (!end_position || !has_delivered || !kafka_position_is_empty(position) ||
        !kafka_position_is_empty(end_position))
        return g_steal_pointer(&end_position);
    error_set(error, ERROR_POSITION_LOST,
              "the Kafka topic `%s` was re-created: it has none of the delivered messages", topic);
    return nullptr;
}

bool topic_progress_verify(FeedContext *feed, const FeedDataset *dataset, json_t **start_position,
                           json_t **end_position, CancelToken *cancel, GError **error) {
    const char *topic = dataset->config->topic;
    g_auto(Buffer) stored_position = {};
    int64_t version;
    bool has_delivered;
    if (!state_read_topic_progress(feed->state, dataset->scope, &stored_position, &version, error) ||
        !state_read_has_delivered(feed->state, dataset->scope, &has_delivered, error))
        return false;
    g_autoptr(KafkaInspector) inspector = kafka_inspector_new(feed->config, error);
    if (!inspector)
        return false;
    g_autoptr(json_t) position =
        json_loadb(buffer_get_string(&stored_position), stored_position.size, 0, nullptr);
    g_autoptr(GError) query_error = nullptr;
    *end_position = query_end_position(inspector, topic, position, has_delivered, cancel, &query_error);
    if (*end_position) {
        *start_position = g_steal_pointer(&position);
        return true;
    }
    if (!error_has_code(query_error, ERROR_POSITION_LOST))
        return fail_with_cause(error, &query_error);
    *start_position = topic_progress_reset(feed, dataset, query_error->message, error);
    if (!*start_position)
        return false;
    *end_position = kafka_inspector_get_end_position(inspector, topic, nullptr, cancel, error);
    return *end_position != nullptr;
}
