#include "db/value_type.h"

#include <assert.h>

const ValueTypeTraits value_type_traits[] = {
    [TYPE_INTEGER] = {.is_number = true, .is_integer = true},
    [TYPE_BIT] = {.is_number = true, .is_integer = true},
    [TYPE_YEAR] = {.is_number = true, .is_integer = true},
    [TYPE_DECIMAL] = {.is_number = true},
    [TYPE_FLOAT] = {.is_number = true},
    [TYPE_DOUBLE] = {.is_number = true},
    [TYPE_TEXT] = {},
    [TYPE_SET] = {},
    [TYPE_JSON] = {},
    [TYPE_BINARY] = {},
    [TYPE_GEOMETRY] = {},
    [TYPE_VECTOR] = {},
    [TYPE_DATE] = {.has_date = true},
    [TYPE_TIME] = {.has_time = true},
    [TYPE_DATETIME] = {.has_date = true, .has_time = true},
    [TYPE_TIMESTAMP] = {.has_date = true, .has_time = true},
};

static_assert(sizeof value_type_traits / sizeof *value_type_traits == VALUE_TYPE_COUNT,
              "value_type_traits needs an entry for each ValueType");
