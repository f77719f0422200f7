/* A record of the control topic: a JSON header on one line, then a binary body. The header's member `type` is
 * one of the names below, and a reader skips any other. */
#pragma once

#include "base/jansson_util.h"
#include "export/transport/kafka/fenced_writer.h"

/* From the publisher. */
constexpr char CONTROL_HEARTBEAT[] = "heartbeat";
constexpr char CONTROL_PROBE[] = "probe"; /* no content; its commit proves that the term is not fenced */
constexpr char CONTROL_REF[] = "ref";
constexpr char CONTROL_REPLY[] = "reply";

/* From a standby. */
constexpr char CONTROL_REQUEST[] = "request";
constexpr char CONTROL_HANDOVER[] = "handover";

typedef struct {
    json_t *header;
    Bytes body;
} ControlRecord;

/* Returns a new header. `format` and the arguments are those of json_pack, for an object. */
json_t *control_header_new(const char *type, const char *format, ...);

void control_record_append(Buffer *payload, ControlRecord record);

/* Returns false if `payload` is malformed. Otherwise the caller owns the header, and the body is in
 * `payload`.
 */
bool control_record_parse(Bytes payload, ControlRecord *record);

bool control_record_has_type(ControlRecord record, const char *type);

/* Returns an empty string if `object` has no string member `name`. */
const char *control_get_string(const json_t *object, const char *name);
int64_t control_get_integer(const json_t *object, const char *name);

/* Commits `record` to the control topic through `writer`. */
[[nodiscard]] bool control_record_commit(FencedWriter *writer, ControlRecord record, CancelToken *cancel,
                                         GError **error);

/* A random ID for a term or a request, as a NUL-terminated string. */
typedef struct {
    char text[17];
} ControlId;

ControlId control_generate_id(void);
