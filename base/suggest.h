#pragma once

#include <glib.h>

/* Returns a message suffix that suggests the closest of `choices`: "; did you mean `x`?", or "" if
 * `choices` is empty. The caller frees it. */
char *suggest_name(const char *unknown_name, const GPtrArray *choices);
