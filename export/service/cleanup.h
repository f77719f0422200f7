/* Applies retention under data_dir: runs, abandoned runs, feed files and refs. */
#pragma once

#include "config/config.h"

/* Measures ages from `now`. With `dry_run`, only logs what it would remove. Continues after a failure, and
 * reports the first. */
[[nodiscard]] bool cleanup_run(const Config *config, int64_t now, bool dry_run, GError **error);
