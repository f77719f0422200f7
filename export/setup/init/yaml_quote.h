/* Quotes database identifiers so that the configuration parser reads them back unchanged. */
#pragma once

#include "db/schema.h"

/* The result is one line, so it is also safe in a comment. It is owned by `arena`. */
const char *quote_yaml_scalar(Arena *arena, const char *text);

/* Returns the quoted names of `columns`, separated by ", ". */
const char *format_yaml_column_names(Arena *arena, const GPtrArray *columns);
