#include "export/transport/message/envelope.h"

#include "base/clock.h"
#include "base/vector.h"
#include "config/message.h"
#include "export/document/value/constant.h"
#include "export/document/value/raw_json.h"
#include "export/transport/message/message_line.h"

/* The value of `variable` is inserted at `offset` of the template's text. */
typedef struct {
    size_t offset;
    MessageVariable variable;
} Substitution;

typedef struct {
    Buffer text;
    VECTOR(Substitution) substitutions;
} Template;

struct Envelope {
    const DatasetConfig *dataset;
    bool is_key_json;
    Template upsert, delete;
};

static bool append_template_scalar(void *context, Buffer *out, const ConfigYaml *yaml, GError **error) {
    Template *template = context;
    MessageVariable variable = message_get_variable(yaml);
    if (variable != VARIABLE_NONE) {
        vector_append(&template->substitutions, (Substitution){out->size, variable});
        return true;
    }
    ConfigYaml literal = *yaml;
    literal.text = message_get_literal(yaml);
    if (!constant_append_json(out, &literal, error))
        return fail_with_prefix(error, "%s:%u: ", yaml->file, yaml->line);
    return true;
}

static bool compile_template(Template *template, const ConfigYaml *yaml, GError **error) {
    return !yaml || constant_append_tree(&template->text, yaml, append_template_scalar, template, error);
}

bool envelope_compile(const DatasetConfig *dataset, bool is_key_json, Envelope **envelope, GError **error) {
    const MessageConfig *config = &dataset->message;
    *envelope = nullptr;
    if (!config->upsert && !config->delete && !config->headers)
        return true;
    g_autoptr(Envelope) compiled = g_new(Envelope, 1);
    *compiled = (Envelope){.dataset = dataset, .is_key_json = is_key_json};
    if (!compile_template(&compiled->upsert, config->upsert, error))
        return false;
    if (!compile_template(&compiled->delete, config->delete, error))
        return false;
    *envelope = g_steal_pointer(&compiled);
    return true;
}

static void clear_template(Template *template) {
    buffer_clear(&template->text);
    vector_clear(&template->substitutions);
}

void envelope_free(Envelope *envelope) {
    clear_template(&envelope->upsert);
    clear_template(&envelope->delete);
    g_free(envelope);
}

void envelope_text_clear(EnvelopeText *text) {
    buffer_clear(&text->prefix);
    buffer_clear(&text->suffix);
}

/* Returns the text of a variable other than `$document`. It may point into `storage`. */
static Bytes get_variable_text(const Envelope *envelope, MessageVariable variable, EnvelopeInput input,
                               VersionText *storage) {
    switch (variable) {
    case VARIABLE_KEY:
        return input.message->key;
    case VARIABLE_OP:
        return input.operation;
    case VARIABLE_CAUSE:
        return cause_get_name(input.message->cause);
    case VARIABLE_DATASET:
        return bytes_from_string(envelope->dataset->name);
    case VARIABLE_VERSION:
        return version_format(input.message->version, storage);
    default: /* a version is the time of its batch in microseconds */
        return version_format(input.message->version / MILLISECOND, storage);
    }
}

void envelope_render_value(const Envelope *envelope, EnvelopeInput input, EnvelopeText *text) {
    const Template *template = input.message->document.data ? &envelope->upsert : &envelope->delete;
    if (!template->text.size && !template->substitutions.count)
        return;
    Bytes literal = template->text.size ? buffer_get_bytes(&template->text) : BYTES("");
    Buffer *out = &text->prefix;
    size_t offset = 0;
    for (size_t i = 0; i < template->substitutions.count; i++) {
        Substitution substitution = template->substitutions.items[i];
        MessageVariable variable = substitution.variable;
        buffer_append(out, (Bytes){literal.data + offset, substitution.offset - offset});
        offset = substitution.offset;
        if (variable == VARIABLE_DOCUMENT) {
            out = &text->suffix;
            continue;
        }
        VersionText storage;
        Bytes value = get_variable_text(envelope, variable, input, &storage);
        /* A key that was stored before its column changed type may not be JSON, and is then a string. */
        bool is_json = variable == VARIABLE_VERSION || variable == VARIABLE_TIME ||
                       (variable == VARIABLE_KEY && envelope->is_key_json);
        if (!is_json || !raw_json_append_compact(out, value))
            raw_json_append_string(out, value);
    }
    buffer_append(out, bytes_skip(literal, offset));
}

size_t envelope_get_header_count(const Envelope *envelope) {
    const ConfigYaml *headers = envelope->dataset->message.headers;
    return headers ? headers->items->len : 0;
}

const char *envelope_render_header(const Envelope *envelope, size_t header_index, EnvelopeInput input,
                                   Buffer *value) {
    const ConfigYaml *headers = envelope->dataset->message.headers;
    const ConfigYaml *yaml = config_yaml_get_item(headers, (guint)header_index);
    MessageVariable variable = message_get_variable(yaml);
    VersionText storage;
    buffer_append(value, variable == VARIABLE_NONE ? bytes_from_string(message_get_literal(yaml))
                                                   : get_variable_text(envelope, variable, input, &storage));
    return config_yaml_get_key(headers, (guint)header_index)->text;
}
