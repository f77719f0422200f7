/* How far a dataset's feed has been delivered to a destination. Every message before a checkpoint that was
 * ever stored has been delivered, or is part of its gap, so an outdated checkpoint only causes duplicates. */
#pragma once

#include "base/jansson_util.h"
#include "config/config.h"

typedef struct {
    json_t *topic;    /* the Kafka topic, or a JSON null for feed files */
    json_t *position; /* a feed position; null if there is no checkpoint */
    int64_t max_version;
    int64_t read_time; /* the messages that were published before it are delivered */
    /* When undelivered messages were last found to be lost, and `max_version` then. Both are 0 once a later
     * run is delivered. */
    int64_t gap_time, gap_version;
} ChangeCheckpoint;

void change_checkpoint_clear(ChangeCheckpoint *checkpoint);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ChangeCheckpoint, change_checkpoint_clear)

/* Whether `destination`, or any destination of `config`, receives the feed of `dataset`. */
bool destination_receives_changes(const DestinationConfig *destination, const DatasetConfig *dataset);
bool dataset_has_change_destination(const Config *config, const DatasetConfig *dataset);

json_t *change_checkpoint_to_json(const ChangeCheckpoint *checkpoint);

/* Returns false, and leaves `checkpoint` unchanged, if `json` is null or not a checkpoint. */
bool change_checkpoint_from_json(json_t *json, ChangeCheckpoint *checkpoint);

/* This host's copy, RUNS_DIRECTORY/.deliveries/DESTINATION.changes. A read leaves `checkpoint` unchanged if
 * the file is absent or damaged, or was written for another URL. */
[[nodiscard]] bool change_checkpoint_read(const Config *config, const DestinationConfig *destination,
                                          const DatasetConfig *dataset, ChangeCheckpoint *checkpoint,
                                          GError **error);
[[nodiscard]] bool change_checkpoint_write(const Config *config, const DestinationConfig *destination,
                                           const DatasetConfig *dataset, const ChangeCheckpoint *checkpoint,
                                           GError **error);

/* Returns this host's ChangeCheckpoint for each destination that receives the feed of `dataset`. */
GPtrArray *change_checkpoint_list(const Config *config, const DatasetConfig *dataset, GError **error);
