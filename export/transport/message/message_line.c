#include "export/transport/message/message_line.h"

#include "export/document/value/raw_json.h"

#define UPSERT_START BYTES("{\"op\":\"upsert\",\"key\":")
#define DELETE_START BYTES("{\"op\":\"delete\",\"key\":")
#define VERSION_PREFIX BYTES(",\"version\":")
#define CAUSE_PREFIX BYTES(",\"cause\":\"")
#define DOCUMENT_PREFIX BYTES("\",\"document\":")

Bytes cause_get_name(Cause cause) {
    return cause == CAUSE_CHANGE ? BYTES("change") : cause == CAUSE_RESEND ? BYTES("resend") : BYTES("sweep");
}

bool cause_parse(Bytes name, Cause *cause) {
    for (*cause = CAUSE_CHANGE; *cause <= CAUSE_SWEEP; ++*cause)
        if (bytes_equal(name, cause_get_name(*cause)))
            return true;
    return false;
}

Bytes version_format(int64_t version, VersionText *storage) {
    char *end = storage->digits + sizeof storage->digits, *start = end;
    uint64_t quotient = (uint64_t)version & INT64_MAX;
    do {
        *--start = (char)('0' + quotient % 10);
        quotient /= 10;
    } while (quotient);
    return (Bytes){start, (size_t)(end - start)};
}

size_t version_parse(Bytes text, int64_t *version) {
    uint64_t value = 0;
    size_t length = 0;
    for (; length < text.size && text.data[length] >= '0' && text.data[length] <= '9'; length++)
        value = value * 10 + (uint64_t)(text.data[length] - '0');
    *version = (int64_t)value;
    return length <= sizeof(VersionText) && value <= INT64_MAX ? length : 0;
}

void message_line_append(Buffer *out, const Message *message) {
    VersionText storage;
    buffer_append(out, message->document.data ? UPSERT_START : DELETE_START);
    raw_json_append_string(out, message->key);
    buffer_append(out, VERSION_PREFIX);
    buffer_append(out, version_format(message->version, &storage));
    buffer_append(out, CAUSE_PREFIX);
    buffer_append(out, cause_get_name(message->cause));
    buffer_append(out, DOCUMENT_PREFIX);
    buffer_append(out, message->document.data ? message->document : BYTES("null"));
    buffer_append(out, BYTES("}\n"));
}

static inline bool skip_prefix(Bytes *input, Bytes expected) {
    if (input->size < expected.size || memcmp(input->data, expected.data, expected.size) != 0)
        return false;
    *input = bytes_skip(*input, expected.size);
    return true;
}

static bool read_key(Bytes *input, Bytes *key, Buffer *scratch) {
    size_t length = input->size && input->data[0] == '"' ? raw_json_scan_scalar(*input) : 0;
    if (!length)
        return false;
    *key = (Bytes){input->data + 1, length - 2};
    if (memchr(key->data, '\\', key->size)) {
        scratch->size = 0;
        raw_json_append_unquoted(scratch, (Bytes){input->data, length});
        *key = buffer_get_bytes(scratch);
    }
    *input = bytes_skip(*input, length);
    return true;
}

static bool read_version(Bytes *input, int64_t *version) {
    size_t length = version_parse(*input, version);
    *input = bytes_skip(*input, length);
    return length > 0;
}

static bool read_cause(Bytes *input, Cause *cause) {
    const char *quote = memchr(input->data, '"', input->size);
    Bytes name = {input->data, quote ? (size_t)(quote - input->data) : 0};
    *input = bytes_skip(*input, name.size);
    return cause_parse(name, cause);
}

/* Removes one JSON value from the start of `*input`. */
static bool read_value(Bytes *input, Bytes *value) {
    *value = (Bytes){input->data, raw_json_scan_value(*input)};
    *input = bytes_skip(*input, value->size);
    return value->size > 0;
}

static bool set_document(Message *message, bool is_upsert, Bytes document) {
    message->document = is_upsert ? document : (Bytes){};
    return is_upsert || bytes_equal(document, BYTES("null"));
}

/* The fast path: exactly the members that message_line_append writes, in its order. */
static bool parse_fixed_members(Bytes line, Message *message, Buffer *scratch) {
    bool is_upsert = skip_prefix(&line, UPSERT_START);
    if (!is_upsert && !skip_prefix(&line, DELETE_START))
        return false;
    if (!read_key(&line, &message->key, scratch))
        return false;
    if (!skip_prefix(&line, VERSION_PREFIX) || !read_version(&line, &message->version))
        return false;
    if (!skip_prefix(&line, CAUSE_PREFIX) || !read_cause(&line, &message->cause))
        return false;
    Bytes document;
    if (!skip_prefix(&line, DOCUMENT_PREFIX) || !read_value(&line, &document))
        return false;
    return bytes_equal(line, BYTES("}")) && set_document(message, is_upsert, document);
}

typedef enum {
    MEMBER_OP,
    MEMBER_KEY,
    MEMBER_VERSION,
    MEMBER_CAUSE,
    MEMBER_DOCUMENT,
    MEMBER_COUNT
} MessageMember;

/* Stores the JSON text of each known member in `values`. Fails unless each occurs exactly once. */
static bool find_members(Bytes line, Bytes values[MEMBER_COUNT]) {
    static const char *const names[MEMBER_COUNT] = {"\"op\"", "\"key\"", "\"version\"", "\"cause\"",
                                                    "\"document\""};
    size_t found_count = 0;
    if (!skip_prefix(&line, BYTES("{")))
        return false;
    do {
        Bytes name, value;
        if (!read_value(&line, &name) || name.data[0] != '"')
            return false;
        if (!skip_prefix(&line, BYTES(":")) || !read_value(&line, &value))
            return false;
        for (MessageMember i = 0; i < MEMBER_COUNT; i++) {
            if (!bytes_equal(name, bytes_from_string(names[i])))
                continue;
            if (values[i].data)
                return false;
            values[i] = value;
            found_count++;
        }
    } while (skip_prefix(&line, BYTES(",")));
    return found_count == MEMBER_COUNT && bytes_equal(line, BYTES("}"));
}

static bool parse_any_members(Bytes line, Message *message, Buffer *scratch) {
    Bytes values[MEMBER_COUNT] = {};
    if (!find_members(line, values))
        return false;
    bool is_upsert = bytes_equal(values[MEMBER_OP], BYTES("\"upsert\""));
    if (!is_upsert && !bytes_equal(values[MEMBER_OP], BYTES("\"delete\"")))
        return false;
    if (version_parse(values[MEMBER_VERSION], &message->version) != values[MEMBER_VERSION].size)
        return false;
    if (!skip_prefix(&values[MEMBER_CAUSE], BYTES("\"")) ||
        !read_cause(&values[MEMBER_CAUSE], &message->cause))
        return false;
    return read_key(&values[MEMBER_KEY], &message->key, scratch) &&
           set_document(message, is_upsert, values[MEMBER_DOCUMENT]);
}

bool message_line_parse(Bytes line, Message *message, Buffer *scratch) {
    return parse_fixed_members(line, message, scratch) || parse_any_members(line, message, scratch);
}
