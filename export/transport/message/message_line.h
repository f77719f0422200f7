/* A message as a line of JSON: the format of feed files and of the output of `tail`. */
#pragma once

#include "export/transport/message/message.h"

Bytes cause_get_name(Cause cause);
bool cause_parse(Bytes name, Cause *cause);

typedef struct {
    char digits[19];
} VersionText;

/* The result points into `storage`. */
Bytes version_format(int64_t version, VersionText *storage);

/* Parses the leading digits of `text`. Returns their count, or 0 if there are none or they overflow. */
size_t version_parse(Bytes text, int64_t *version);

/* Appends `message`, followed by a newline. */
void message_line_append(Buffer *out, const Message *message);

/* `line` is compact JSON without the newline; unknown members are skipped. `message` points into `line`, or
 * into `scratch` for a key with escapes. */
bool message_line_parse(Bytes line, Message *message, Buffer *scratch);
