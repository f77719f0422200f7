/* Validates a dataset's `message`: the templates of its Kafka values and headers. */
#pragma once

#include "config/reader.h"

typedef enum {
    VARIABLE_NONE,
    VARIABLE_DOCUMENT,
    VARIABLE_KEY,
    VARIABLE_OP,
    VARIABLE_CAUSE,
    VARIABLE_DATASET,
    VARIABLE_VERSION,
    VARIABLE_TIME,
} MessageVariable;

/* Returns the variable that the whole of the template value `yaml` names, or VARIABLE_NONE. */
MessageVariable message_get_variable(const ConfigYaml *yaml);

/* Returns the text of a scalar that is not a variable: a leading `$$` is one `$`. */
const char *message_get_literal(const ConfigYaml *yaml);

/* The keys of `message`, which fill a MessageConfig. */
extern const Option message_options[];
