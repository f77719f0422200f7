/* Generates the `dictionaries` and `datasets` sections. A document contains its row, the rows that it
 * references and the rows that reference it; deeper levels are not generated. */
#pragma once

#include "export/setup/init/schema_graph.h"

/* Appends to `out`. If `table_count` is 0, every entity becomes a dataset. Fails with ERROR_USAGE if a
 * named table is unusable or no dataset results. */
[[nodiscard]] bool config_generator_write_definitions(const SchemaGraph *graph, char *const *tables,
                                                      size_t table_count, Buffer *out, GError **error);
