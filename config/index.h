/* Validates `datasets.NAME.index`, and the alias of `rowfold index`. */
#pragma once

#include "config/settings.h"

/* Sets the default aliases. Fails with ERROR_USAGE. No message contains a URL, which may have a password. */
[[nodiscard]] bool index_config_resolve(Config *config, GError **error);

/* Fails with ERROR_USAGE. `option_name` is for the message. */
[[nodiscard]] bool index_config_check_alias(const char *alias, const char *option_name, GError **error);

/* Returns `url` without credentials and trailing slash, and sets `*user` and `*password` to their decoded
 * values or null. The caller frees all three. Fails with ERROR_USAGE; `option_name` is for the message. */
char *index_config_parse_url(const char *url, const char *option_name, char **user, char **password,
                             GError **error);
