/* Finds `"*"` in a node's fields. */
#pragma once

#include "config/definition.h"

/* Whether `field`, or an object nested in it, has a wildcard that no member named `column_name` overrides.
 * A null `column_name` matches any wildcard. `field` may be null. */
bool field_has_wildcard(const FieldConfig *field, const char *column_name);
