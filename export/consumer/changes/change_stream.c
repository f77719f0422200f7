#include "export/consumer/changes/change_stream.h"

#include "base/log.h"
#include "base/retry.h"
#include "export/consumer/changes/change_files.h"
#include "export/run/delivery_record.h"
#include "export/storage/storage_json.h"
#include "export/transport/feed_reader.h"
#include "export/transport/transport.h"

#define CHECKPOINT_NAME "_checkpoint.json"

constexpr size_t MAX_BATCH_SIZE = 64 * MIB;
constexpr unsigned MAX_ATTEMPT_COUNT = 3; /* of change_streams_deliver_all */
/* How often an idle feed's checkpoint is stored for its `read_time`, which retention uses. */
constexpr int64_t IDLE_CHECKPOINT_INTERVAL = HOUR;

struct ChangeStream {
    ChangeTable table;
    char *table_location, *checkpoint_location;
    json_t *topic; /* the value of ChangeCheckpoint.topic for the configured transport */
    ChangeCheckpoint checkpoint;
    bool is_stored;     /* the destination has `checkpoint`, except for a later `read_time` */
    int64_t store_time; /* monotonic */
    uint64_t row_count;
    bool needs_run;
};

typedef struct {
    ChangeBatch batch;
    json_t *position; /* after the flushed messages; null if there were none */
    bool is_full;
} FeedChunk;

static void feed_chunk_clear(FeedChunk *chunk) {
    change_batch_clear(&chunk->batch);
    json_decref(chunk->position);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FeedChunk, feed_chunk_clear)

ChangeStream *change_stream_new(const Config *config, const DestinationConfig *destination,
                                const DatasetConfig *dataset, CancelToken *cancel) {
    StorageOptions options = {.url = &destination->url, .ca_path = destination->tls_ca, .cancel = cancel};
    char *location = g_strconcat(destination->url.path, "/", dataset->name, CHANGE_TABLE_SUFFIX, nullptr);
    ChangeStream *stream = g_new(ChangeStream, 1);
    *stream =
        (ChangeStream){.table = {.config = config,
                                 .destination = destination,
                                 .dataset = dataset,
                                 .storage = storage_new(storage_get_driver(options.url), options),
                                 .location = location,
                                 .cancel = cancel},
                       .table_location = location,
                       .checkpoint_location = g_strconcat(location, "/" CHECKPOINT_NAME, nullptr),
                       .topic = jansson_new_string(transport_uses_kafka(config) ? dataset->topic : nullptr)};
    return stream;
}

void change_stream_free(ChangeStream *stream) {
    storage_free(stream->table.storage);
    change_checkpoint_clear(&stream->checkpoint);
    json_decref(stream->topic);
    g_free(stream->table_location);
    g_free(stream->checkpoint_location);
    g_free(stream);
}

static bool write_local_checkpoint(const ChangeStream *stream, GError **error) {
    const ChangeTable *table = &stream->table;
    return change_checkpoint_write(table->config, table->destination, table->dataset, &stream->checkpoint,
                                   error);
}

/* The checkpoint of feed files is never read from the destination, but creates the table's directory. */
static bool store_checkpoint(ChangeStream *stream, GError **error) {
    stream->is_stored = false;
    g_autoptr(json_t) json = change_checkpoint_to_json(&stream->checkpoint);
    if (!write_local_checkpoint(stream, error) ||
        !storage_write_json(stream->table.storage, stream->checkpoint_location, json, error))
        return false;
    stream->is_stored = true;
    stream->store_time = clock_get_monotonic();
    return true;
}

/* Leaves `stream->checkpoint.position` null if there is no checkpoint. */
static bool load_checkpoint(ChangeStream *stream, GError **error) {
    const ChangeTable *table = &stream->table;
    ChangeCheckpoint *checkpoint = &stream->checkpoint;
    if (!checkpoint->position &&
        !change_checkpoint_read(table->config, table->destination, table->dataset, checkpoint, error))
        return false;
    if (!transport_uses_kafka(table->config))
        return true;
    g_autoptr(json_t) json = nullptr;
    if (!storage_read_optional_json(table->storage, stream->checkpoint_location, &json, error))
        return false;
    g_autoptr(json_t) local_json = checkpoint->position ? change_checkpoint_to_json(checkpoint) : nullptr;
    int64_t read_time = checkpoint->read_time;
    stream->is_stored = change_checkpoint_from_json(json, checkpoint);
    if (!stream->is_stored)
        return true;
    checkpoint->read_time = MAX(checkpoint->read_time, read_time);
    g_autoptr(json_t) shared_json = change_checkpoint_to_json(checkpoint);
    return json_equal(local_json, shared_json) || write_local_checkpoint(stream, error);
}

bool change_stream_follow(ChangeStream *stream, GError **error) {
    stream->needs_run = false;
    return load_checkpoint(stream, error);
}

/* Takes ownership of `position`. */
static void set_position(ChangeStream *stream, json_t *position) {
    json_decref(stream->checkpoint.position);
    json_decref(stream->checkpoint.topic);
    stream->checkpoint.position = position;
    stream->checkpoint.topic = json_incref(stream->topic);
    stream->is_stored = false;
}

/* A new stream continues the newest run, which is the first that a destination receives. */
static bool create_checkpoint(ChangeStream *stream, GError **error) {
    g_autoptr(Run) run = nullptr;
    if (!runs_find_newest(stream->table.config, stream->table.dataset->name, &run, error))
        return false;
    set_position(stream, run ? json_deep_copy(run->manifest->feed_position) : json_null());
    stream->checkpoint.read_time = run ? run->manifest->started : clock_get_realtime();
    return true;
}

static bool record_gap(ChangeStream *stream, const char *cause, GError **error) {
    const ChangeTable *table = &stream->table;
    log_error("the destination `%s` lacks changes of `%s` until a new run is delivered: %s",
              table->destination->name, table->dataset->name, cause);
    g_autoptr(Run) run = nullptr;
    if (!runs_find_newest(table->config, table->dataset->name, &run, error))
        return false;
    /* After a backward clock step, an existing run must not appear to follow the gap. */
    stream->checkpoint.gap_time = MAX(clock_get_realtime(), run ? run->manifest->started : 0);
    stream->checkpoint.gap_version = stream->checkpoint.max_version;
    stream->is_stored = false;
    return true;
}

/* Ends the gap if a run that started after it is delivered. */
static bool check_gap(ChangeStream *stream, GError **error) {
    const ChangeTable *table = &stream->table;
    stream->needs_run = false;
    if (!stream->checkpoint.gap_time)
        return true;
    g_autofree char *directory = runs_get_directory(table->config, table->dataset->name);
    g_autoptr(GPtrArray) runs = runs_list(directory, error);
    g_autoptr(GPtrArray) pending_runs =
        runs ? delivery_record_list_pending(directory, table->destination, runs, error) : nullptr;
    if (!pending_runs)
        return false;
    const Run *run = runs->len ? runs->pdata[0] : nullptr;
    stream->needs_run = !run || run->manifest->started <= stream->checkpoint.gap_time ||
                        run->manifest->min_version <= stream->checkpoint.gap_version;
    if (stream->needs_run || g_ptr_array_find(pending_runs, run, nullptr))
        return true;
    log_info("the run %s closes the gap in the changes of `%s` at the destination `%s`", run->name,
             table->dataset->name, table->destination->name);
    stream->checkpoint.gap_time = stream->checkpoint.gap_version = 0;
    stream->is_stored = false;
    return true;
}

static bool add_message(void *context, const Message *message, GError **) {
    FeedChunk *chunk = context;
    change_batch_add(&chunk->batch, message);
    return true;
}

static bool record_position(void *context, const json_t *position, GError **error) {
    FeedChunk *chunk = context;
    json_decref(chunk->position);
    chunk->position = json_deep_copy(position);
    chunk->is_full = change_batch_get_size(&chunk->batch) >= MAX_BATCH_SIZE;
    return !chunk->is_full || fail_with_code(error, ERROR_TOO_LARGE, "the batch of changes is full");
}

static bool read_chunk(const ChangeStream *stream, FeedChunk *chunk, GError **error) {
    const ChangeTable *table = &stream->table;
    FeedReadRequest request = {.config = table->config,
                               .dataset = table->dataset,
                               .position = stream->checkpoint.position,
                               .stop_at_end = true,
                               .refs = {.token = table->config->http.token},
                               .cancel = table->cancel,
                               .consume = add_message,
                               .flush = record_position,
                               .context = chunk};
    g_autoptr(GError) read_error = nullptr;
    return feed_read(&request, &read_error) || chunk->is_full || fail_with_cause(error, &read_error);
}

static bool write_chunk(ChangeStream *stream, FeedChunk *chunk, GError **error) {
    ChangeBatch *batch = &chunk->batch;
    size_t change_count = batch->changes.count;
    if (change_count && !change_files_write(&stream->table, batch, error))
        return false;
    stream->row_count += change_count - batch->changes.count;
    stream->checkpoint.max_version = batch->max_version;
    if (batch->changes.count) {
        g_autofree char *cause = g_strdup_printf(
            "%zu messages match neither the current schema nor that of a retained run", batch->changes.count);
        if (!record_gap(stream, cause, error))
            return false;
    }
    if (chunk->position)
        set_position(stream, g_steal_pointer(&chunk->position));
    return true;
}

/* Continues with the oldest retained message after a lost position. A missing ref would fail again from
 * there, so it skips to the end of the feed. */
static bool skip_lost_messages(ChangeStream *stream, const GError *read_error, GError **error) {
    const ChangeTable *table = &stream->table;
    bool can_restart =
        error_has_code(read_error, ERROR_POSITION_LOST) && !json_is_null(stream->checkpoint.position);
    g_autoptr(json_t) position =
        can_restart ? json_null()
                    : transport_get_end_position(table->config, table->dataset, table->cancel, error);
    if (!position || !record_gap(stream, read_error->message, error))
        return false;
    set_position(stream, g_steal_pointer(&position));
    return true;
}

static bool prepare_checkpoint(ChangeStream *stream, GError **error) {
    if (!load_checkpoint(stream, error))
        return false;
    if (!stream->checkpoint.position)
        return create_checkpoint(stream, error);
    if (json_equal(stream->checkpoint.topic, stream->topic))
        return true;
    if (!record_gap(stream, "the feed's transport or topic has changed", error))
        return false;
    set_position(stream, json_null());
    return true;
}

bool change_stream_deliver(ChangeStream *stream, bool *is_at_end, GError **error) {
    *is_at_end = false;
    if (!prepare_checkpoint(stream, error) || (!stream->is_stored && !store_checkpoint(stream, error)))
        return false;
    int64_t start_time = clock_get_realtime();
    g_auto(FeedChunk) chunk = {.batch.max_version = stream->checkpoint.max_version};
    g_autoptr(GError) read_error = nullptr;
    bool is_read = read_chunk(stream, &chunk, &read_error);
    if (!cancel_check(stream->table.cancel, error) || !write_chunk(stream, &chunk, error))
        return false;
    bool has_lost_messages =
        error_has_code(read_error, ERROR_POSITION_LOST) || error_has_code(read_error, ERROR_NOT_FOUND);
    if (has_lost_messages && !skip_lost_messages(stream, read_error, error))
        return false;
    *is_at_end = is_read && !chunk.is_full;
    if (*is_at_end)
        stream->checkpoint.read_time = start_time;
    if (!check_gap(stream, error))
        return false;
    bool is_outdated = clock_get_monotonic() - stream->store_time >= IDLE_CHECKPOINT_INTERVAL;
    if ((!stream->is_stored || is_outdated) && !store_checkpoint(stream, error))
        return false;
    return is_read || has_lost_messages || fail_with_cause(error, &read_error);
}

const ChangeCheckpoint *change_stream_get_checkpoint(const ChangeStream *stream) {
    return &stream->checkpoint;
}

uint64_t change_stream_get_row_count(const ChangeStream *stream) {
    return stream->row_count;
}

bool change_stream_needs_run(const ChangeStream *stream) {
    return stream->needs_run;
}

static bool deliver_to_end(const Config *config, const DestinationConfig *destination,
                           const DatasetConfig *dataset, CancelToken *cancel, GError **error) {
    g_autoptr(ChangeStream) stream = change_stream_new(config, destination, dataset, cancel);
    Retry retry = {.max_attempt_count = MAX_ATTEMPT_COUNT, .first_delay = SECOND};
    for (bool is_at_end = false; !is_at_end;) {
        g_autoptr(GError) attempt_error = nullptr;
        if (change_stream_deliver(stream, &is_at_end, &attempt_error))
            continue;
        is_at_end = false;
        if (!retry_wait(&retry, &attempt_error, cancel, error))
            return fail_with_prefix(error, "cannot deliver the changes of `%s` to `%s`: ", dataset->name,
                                    destination->name);
    }
    return true;
}

bool change_streams_deliver_all(const Config *config, CancelToken *cancel, GError **error) {
    bool succeeded = true;
    for (guint i = 0; i < config->destinations->len; i++)
        for (guint j = 0; j < config->datasets->len; j++) {
            const DestinationConfig *destination = config->destinations->pdata[i];
            const DatasetConfig *dataset = config->datasets->pdata[j];
            if (destination_receives_changes(destination, dataset) &&
                !deliver_to_end(config, destination, dataset, cancel, succeeded ? error : nullptr))
                succeeded = false;
        }
    return succeeded;
}
