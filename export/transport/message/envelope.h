/* A dataset's `message` templates, compiled to render the Kafka values and headers of its messages. */
#pragma once

#include "config/config.h"
#include "export/transport/message/message.h"

/* Immutable. */
typedef struct Envelope Envelope;

/* Returns false, with ERROR_USAGE, if JSON cannot represent a template. `*envelope` is null if `dataset` has
 * no `message`. `is_key_json` tells that key text is already JSON: a number or an array. */
[[nodiscard]] bool envelope_compile(const DatasetConfig *dataset, bool is_key_json, Envelope **envelope,
                                    GError **error);
void envelope_free(Envelope *envelope);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Envelope, envelope_free)

/* `operation` is the value of `$op`. */
typedef struct {
    const Message *message;
    Bytes operation;
} EnvelopeInput;

/* The value of a message is `prefix`, its document if it has one, and `suffix`. */
typedef struct {
    Buffer prefix, suffix;
} EnvelopeText;

void envelope_text_clear(EnvelopeText *text);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(EnvelopeText, envelope_text_clear)

/* Leaves `text` empty if no template applies to the message. */
void envelope_render_value(const Envelope *envelope, EnvelopeInput input, EnvelopeText *text);

size_t envelope_get_header_count(const Envelope *envelope);

/* Appends the header's value to `value`, and returns its name. */
const char *envelope_render_header(const Envelope *envelope, size_t header_index, EnvelopeInput input,
                                   Buffer *value);
