#include "export/transport/kafka/record.h"

#include "export/transport/message/message_line.h"

/* "OFFSET:SIZE" of the document, in bytes, in a value that a template shaped. */
#define DOCUMENT_HEADER "document"
constexpr size_t MAX_DOCUMENT_HEADER_SIZE = 48;
constexpr size_t HEADER_FRAMING_SIZE = 10;

static Bytes get_operation_name(const KafkaRecord *record) {
    return record->is_ref ? BYTES("ref") : record->message.document.data ? BYTES("upsert") : BYTES("delete");
}

static EnvelopeInput get_envelope_input(const KafkaRecord *record) {
    return (EnvelopeInput){&record->message, get_operation_name(record)};
}

void kafka_record_set_envelope(KafkaRecord *record, const Envelope *envelope) {
    record->envelope = envelope;
    record->envelope_value_size = record->envelope_header_size = 0;
    if (!envelope)
        return;
    g_auto(EnvelopeText) text = {};
    envelope_render_value(envelope, get_envelope_input(record), &text);
    record->envelope_value_size = text.prefix.size + text.suffix.size;
    record->envelope_header_size = record->envelope_value_size ? MAX_DOCUMENT_HEADER_SIZE : 0;
    for (size_t i = 0; i < envelope_get_header_count(envelope); i++) {
        g_auto(Buffer) value = {};
        const char *name = envelope_render_header(envelope, i, get_envelope_input(record), &value);
        record->envelope_header_size += HEADER_FRAMING_SIZE + strlen(name) + value.size;
    }
}

/* A header with a null value differs from an empty one. */
static void add_header(rd_kafka_headers_t *headers, const char *name, Bytes value) {
    rd_kafka_header_add(headers, name, -1, value.data ? value.data : "", (ssize_t)value.size);
}

static rd_kafka_headers_t *create_headers(const KafkaRecord *record) {
    const Message *message = &record->message;
    VersionText version_storage;
    rd_kafka_headers_t *headers = rd_kafka_headers_new(4);
    add_header(headers, "op", get_operation_name(record));
    add_header(headers, "cause", cause_get_name(message->cause));
    add_header(headers, "version", version_format(message->version, &version_storage));
    if (message->term.size)
        add_header(headers, "term", message->term);
    for (size_t i = 0; record->envelope && i < envelope_get_header_count(record->envelope); i++) {
        g_auto(Buffer) value = {};
        const char *name = envelope_render_header(record->envelope, i, get_envelope_input(record), &value);
        add_header(headers, name, buffer_get_bytes(&value));
    }
    return headers;
}

/* Returns the record's value, which may point into `text`, and adds the header that locates its document. */
static Bytes render_value(const KafkaRecord *record, EnvelopeText *text, rd_kafka_headers_t *headers) {
    Bytes document = record->message.document;
    if (!record->envelope_value_size)
        return document;
    envelope_render_value(record->envelope, get_envelope_input(record), text);
    if (document.data) {
        char range[MAX_DOCUMENT_HEADER_SIZE];
        g_snprintf(range, sizeof range, "%zu:%zu", text->prefix.size, document.size);
        add_header(headers, DOCUMENT_HEADER, bytes_from_string(range));
        buffer_append(&text->prefix, document);
        buffer_append(&text->prefix, buffer_get_bytes(&text->suffix));
    }
    return buffer_get_bytes(&text->prefix);
}

rd_kafka_resp_err_t kafka_record_produce(rd_kafka_t *client, rd_kafka_topic_t *topic,
                                         const KafkaRecord *record, void *tag) {
    rd_kafka_headers_t *headers = create_headers(record);
    g_auto(EnvelopeText) text = {};
    Bytes key = record->message.key, value = render_value(record, &text, headers);
    /* A null key would be assigned to a random partition. */
    rd_kafka_resp_err_t code = rd_kafka_producev(
        client, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
        RD_KAFKA_V_KEY(key.data ? key.data : "", key.size), RD_KAFKA_V_VALUE((void *)value.data, value.size),
        RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(tag), RD_KAFKA_V_END);
    if (code) /* otherwise the message owns them */
        rd_kafka_headers_destroy(headers);
    return code;
}

static Bytes get_header(const rd_kafka_headers_t *headers, const char *name) {
    const void *value = nullptr;
    size_t size = 0;
    rd_kafka_header_get_last(headers, name, &value, &size);
    return value ? (Bytes){value, size} : BYTES("");
}

/* Narrows `*value` to `range`, the text of DOCUMENT_HEADER. Returns false if that is not within it. */
static bool select_document(Bytes range, Bytes *value) {
    int64_t offset, size;
    size_t offset_length = version_parse(range, &offset);
    if (!offset_length || offset_length == range.size || range.data[offset_length] != ':')
        return false;
    Bytes size_text = bytes_skip(range, offset_length + 1);
    if (!size_text.size || version_parse(size_text, &size) != size_text.size)
        return false;
    if (!value->data || (size_t)offset > value->size || (size_t)size > value->size - (size_t)offset)
        return false;
    *value = (Bytes){value->data + offset, (size_t)size};
    return true;
}

bool kafka_record_parse(const rd_kafka_message_t *kafka_message, KafkaRecord *record) {
    rd_kafka_headers_t *headers;
    if (rd_kafka_message_headers(kafka_message, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR)
        return false;
    Bytes operation = get_header(headers, "op"), version = get_header(headers, "version");
    Bytes document_range = get_header(headers, DOCUMENT_HEADER);
    *record = (KafkaRecord){
        .message = {.key = {kafka_message->key ? kafka_message->key : "", kafka_message->key_len},
                    .term = get_header(headers, "term")}};
    Message *message = &record->message;
    if (!bytes_equal(operation, BYTES("delete")))
        message->document = (Bytes){kafka_message->payload, kafka_message->len};
    if (document_range.size && !select_document(document_range, &message->document))
        return false;
    record->is_ref = message->document.data && bytes_equal(operation, BYTES("ref"));
    return bytes_equal(operation, get_operation_name(record)) &&
           cause_parse(get_header(headers, "cause"), &message->cause) && version.size &&
           version_parse(version, &message->version) == version.size;
}
