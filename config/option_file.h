/* The mysql client's option files, such as ~/.my.cnf. */
#pragma once

#include "config/settings.h"

/* Applies one of the client's options, such as `user` or `ssl-ca`. False if `name` or `value` is invalid.
 * `value` may be null, and must outlive `source`. */
bool option_file_apply(SourceConfig *source, const char *name, const char *value);

/* Sets the unset members of `source` from the file's client groups. A missing file is ERROR_NOT_FOUND. */
[[nodiscard]] bool option_file_read(Arena *arena, const char *path, SourceConfig *source, GError **error);
