/* A binlog position as JSON, for manifests and the feed state. It includes the server identity and the table
 * layout hash, which tell how to decode the later events. */
#pragma once

#include "base/jansson_util.h"
#include "db/snapshot.h"
#include "export/document/bind/definition.h"

/* Optional members. `gtid_set` precedes the position, which allows failover to a server that has executed
 * that set. In a manifest, `max_gtid_set` includes every transaction that the run can reflect. */
#define POSITION_GTID_SET "gtid_set"
#define POSITION_MAX_GTID_SET "max_gtid_set"

/* Optional members in the feed state: the anchor of a ResumePoint. */
#define POSITION_ANCHOR_OFFSET "anchor_offset"
#define POSITION_ANCHOR_HASH "anchor_hash"

/* Each is null if the position has no file. */
json_t *source_position_from_snapshot(const SnapshotPosition *position, const BoundDefinition *definition);
json_t *source_position_to_json(const LogPosition *position, const char *server,
                                const BoundDefinition *definition);

/* Returns false and sets `*reason` to a static phrase unless `json` is a position of `server`. */
bool source_position_from_json(json_t *json, const char *server, LogPosition *position, const char **reason);

/* Whether the tables had the layout of `definition` at the position `json`. */
bool source_position_has_layout(const json_t *json, const BoundDefinition *definition);

/* Makes the layout hash in `json` match no definition. */
void source_position_clear_layout(json_t *json);

/* The `log_identity` of the position's server; null if `json` is null, no position or invalidated. */
const char *source_position_get_server(const json_t *json);

/* Sets `json` to `position`, the equivalent position in the binlog of `server`. */
void source_position_move(json_t *json, const LogPosition *position, const char *server);

/* Clears the server identity in `json`, so that it matches no server. */
void source_position_invalidate(json_t *json);
