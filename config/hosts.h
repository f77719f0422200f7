/* `source.host`: one `host[:port]`, or a list of them. */
#pragma once

#include "config/reader.h"

/* An OptionParser whose target is the SourceConfig. Sets `addresses`, and `host` to the first of them. */
[[nodiscard]] bool parse_hosts(const Setting *setting, GError **error);
