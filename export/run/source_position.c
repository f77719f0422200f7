#include "export/run/source_position.h"

#include <inttypes.h>

static json_t *format_layout_hash(const BoundDefinition *definition) {
    return json_sprintf("%016" PRIx64, definition->layout);
}

json_t *source_position_to_json(const LogPosition *position, const char *server,
                                const BoundDefinition *definition) {
    if (!position->file[0])
        return nullptr;
    return json_pack("{ss sI ss so}", "file", position->file, "offset", (json_int_t)position->offset,
                     "server", server, "layout", format_layout_hash(definition));
}

json_t *source_position_from_snapshot(const SnapshotPosition *position, const BoundDefinition *definition) {
    json_t *json = source_position_to_json(&position->log_position, position->server, definition);
    if (json && position->min_gtid_set) {
        json_object_set_new(json, POSITION_GTID_SET, json_string(position->min_gtid_set));
        json_object_set_new(json, POSITION_MAX_GTID_SET, json_string(position->max_gtid_set));
    }
    return json;
}

bool source_position_from_json(json_t *json, const char *server, LogPosition *position, const char **reason) {
    const char *file, *stored_server;
    json_int_t offset;
    if (!json ||
        json_unpack(json, "{ss sI ss}", "file", &file, "offset", &offset, "server", &stored_server) != 0) {
        *reason = "there is no binary log position to start from";
    } else if (!g_str_equal(server, stored_server)) {
        *reason = "the binary log position is another server's";
    } else {
        *position = (LogPosition){.offset = (uint64_t)offset};
        g_strlcpy(position->file, file, sizeof position->file);
        return true;
    }
    return false;
}

bool source_position_has_layout(const json_t *json, const BoundDefinition *definition) {
    g_autoptr(json_t) layout = format_layout_hash(definition);
    return json_equal(layout, json_object_get(json, "layout"));
}

void source_position_clear_layout(json_t *json) {
    json_object_set_new(json, "layout", json_string(""));
}

const char *source_position_get_server(const json_t *json) {
    const char *server = json_string_value(json_object_get(json, "server"));
    return server && *server ? server : nullptr;
}

void source_position_move(json_t *json, const LogPosition *position, const char *server) {
    json_object_set_new(json, "file", json_string(position->file));
    json_object_set_new(json, "offset", json_integer((json_int_t)position->offset));
    json_object_set_new(json, "server", json_string(server));
    json_object_del(json, POSITION_ANCHOR_OFFSET);
    json_object_del(json, POSITION_ANCHOR_HASH);
}

void source_position_invalidate(json_t *json) {
    json_object_set_new(json, "server", json_string(""));
}
