#include "export/feed/election/control_record.h"

#include "export/transport/kafka/control_topic.h"

json_t *control_header_new(const char *type, const char *format, ...) {
    va_list arguments;
    va_start(arguments);
    json_t *header = json_vpack_ex(nullptr, 0, format, arguments);
    va_end(arguments);
    g_assert(header);
    json_object_set_new(header, "type", json_string(type));
    return header;
}

void control_record_append(Buffer *payload, ControlRecord record) {
    g_autofree char *header = json_dumps(record.header, JSON_COMPACT);
    buffer_printf(payload, "%s\n", header);
    if (record.body.size)
        buffer_append(payload, record.body);
}

bool control_record_parse(Bytes payload, ControlRecord *record) {
    const char *newline = payload.data ? memchr(payload.data, '\n', payload.size) : nullptr;
    if (!newline)
        return false;
    size_t header_size = (size_t)(newline - payload.data);
    *record = (ControlRecord){json_loadb(payload.data, header_size, 0, nullptr),
                              bytes_skip(payload, header_size + 1)};
    return record->header != nullptr;
}

bool control_record_has_type(ControlRecord record, const char *type) {
    return g_str_equal(control_get_string(record.header, "type"), type);
}

const char *control_get_string(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

int64_t control_get_integer(const json_t *object, const char *name) {
    return json_integer_value(json_object_get(object, name));
}

bool control_record_commit(FencedWriter *writer, ControlRecord record, CancelToken *cancel, GError **error) {
    g_auto(Buffer) payload = {};
    control_record_append(&payload, record);
    Message message = control_topic_create_message(buffer_get_bytes(&payload));
    return fenced_writer_send(writer, &message, cancel, error);
}

ControlId control_generate_id(void) {
    ControlId id;
    g_snprintf(id.text, sizeof id.text, "%08x%08x", g_random_int(), g_random_int());
    return id;
}
