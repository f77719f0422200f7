/* Generates a configuration from a database's keys and foreign keys. */
#pragma once

#include "base/buffer.h"
#include "base/cancel.h"
#include "config/config.h"

typedef struct {
    SourceConfig source;       /* as specified on the command line */
    const char *defaults_file; /* null for ~/.my.cnf, if there is one */
    bool no_defaults;
    char *const *tables; /* if empty, the tables are chosen automatically */
    size_t table_count;
} InitRequest;

/* Appends YAML to `out`. The YAML never contains a password, only the name of its option file or variable. */
[[nodiscard]] bool init_generate_config(const InitRequest *request, CancelToken *cancel, Buffer *out,
                                        GError **error);
