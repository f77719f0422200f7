/* The file DATA_DIR/feed.paused, which exists while the feed is paused. It is outside the state directory, so
 * that a pause persists when the state is rebuilt or deleted. */
#pragma once

#include "config/config.h"

[[nodiscard]] bool pause_marker_read(const Config *config, bool *is_paused, GError **error);

/* Fails if the feed is paused. */
[[nodiscard]] bool pause_marker_check_absent(const Config *config, GError **error);

/* Creates or removes the file. The change is durable on return. */
[[nodiscard]] bool pause_marker_write(const Config *config, bool is_paused, GError **error);
