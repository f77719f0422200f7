/* The individual checks. Each adds findings to `context->findings`; none stops the others. */
#pragma once

#include "export/document/bind/definition.h"
#include "export/setup/check/findings.h"
#include "export/transport/kafka/inspect.h"

typedef struct {
    const Config *config;
    CancelToken *cancel;
    Findings *findings;
    Arena *arena;
    Connection *connection; /* null if the database is unreachable */
    CaptureMode mode;       /* the mode that the feed would use */
    double run_size;        /* estimated bytes on disk for one run of every dataset */
    double retained_size;   /* estimated bytes for the retained runs that do not exist yet */
} CheckContext;

/* Checks the choice of server, its replication and its limits. Sets `context->connection`. */
void check_database(CheckContext *context);

/* Sets `context->mode`. `definitions` contains the BoundDefinition of each dataset. */
void check_capture_mode(CheckContext *context, const GPtrArray *definitions);

/* Reports how an export gets a consistent snapshot. `catalogs` contains the Catalog of each dataset. */
void check_snapshot(CheckContext *context, const GPtrArray *catalogs);

/* Reports each key and join of `definition` that no index serves. */
void check_indexes(CheckContext *context, const BoundDefinition *definition);

/* Warns about each likely secret that a wildcard in `definition` publishes. */
void check_secrets(CheckContext *context, const BoundDefinition *definition);

/* Adds a CREATE INDEX statement as a hint. */
void check_suggest_index(CheckContext *context, const Table *table, const GPtrArray *columns);

/* Reports how each table's changes are detected, and the maximum latency. */
void check_changes(CheckContext *context, const BoundDefinition *definition);

/* Plans the shards of the one dataset in `catalog`, and adds to `run_size` and `retained_size`. */
void check_plan(CheckContext *context, const Catalog *catalog);

/* Checks permissions and free space. Call after check_plan. */
void check_disk(CheckContext *context);

void check_kafka(CheckContext *context);

/* Compares a topic's `settings` with the `producer` message size limit and the run retention. */
void check_topic_settings(CheckContext *context, const DatasetConfig *dataset, KafkaTopicSettings settings,
                          KafkaProducerSettings producer);

/* Returns the maximum age of a retained run in microseconds, or 0 if it is unknown. Sets `*run_count` to the
 * estimated number of retained runs. */
int64_t check_get_retained_age(const Config *config, const DatasetConfig *dataset, int64_t *run_count);
