#pragma once

#include <glib.h>

/* Returns null if the variable `name` is unset or empty. */
static inline const char *environment_get_value(const char *name) {
    const char *value = g_getenv(name);
    return value && *value ? value : nullptr;
}
