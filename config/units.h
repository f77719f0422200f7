/* Parses human-readable counts, sizes, durations and booleans. Each fails with ERROR_USAGE. */
#pragma once

#include <stdint.h>

#include "base/error.h"

[[nodiscard]] bool units_parse_count(const char *text, int64_t *count, GError **error);

/* `256MiB`, `4 MB`, `1000`. kB, MB and GB are decimal; K, M and G are binary, like KiB, MiB and GiB. */
[[nodiscard]] bool units_parse_size(const char *text, int64_t *bytes, GError **error);

/* `100ms`, `10 min`, `1h30m`. A bare number is ambiguous, so it is an error. */
[[nodiscard]] bool units_parse_duration(const char *text, int64_t *duration, GError **error);

[[nodiscard]] bool units_parse_boolean(const char *text, bool *value, GError **error);
