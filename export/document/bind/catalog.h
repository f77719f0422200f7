/* Binds configured datasets, and the dictionaries that they use, to the schema. */
#pragma once

#include "export/document/bind/bound_types.h"

/* Binds `datasets` (DatasetConfig). `config` must outlive the catalog. A definition that does not match the
 * schema fails with ERROR_USAGE and its file and line. */
Catalog *catalog_bind(const Config *config, const GPtrArray *datasets, Connection *connection,
                      GError **error);
Catalog *catalog_bind_dataset(const Config *config, const DatasetConfig *dataset, Connection *connection,
                              GError **error);

/* Binds only the dictionary at `dictionary_index` in `config->dictionaries`. */
Catalog *catalog_bind_dictionary(const Config *config, size_t dictionary_index, Connection *connection,
                                 GError **error);

/* Whether binding `dataset` would bind the dictionary at `dictionary_index`. Sends no query. */
bool catalog_uses_dictionary(const Config *config, const DatasetConfig *dataset, size_t dictionary_index);

/* catalog_bind on a temporary connection to `config->source`. */
Catalog *catalog_connect_and_bind(const Config *config, const GPtrArray *datasets, CancelToken *cancel,
                                  GError **error);

/* Continues after an error, and adds each GError to `errors`, which must be empty. Returns null if it added
 * any. */
Catalog *catalog_bind_collecting_errors(const Config *config, const DatasetConfig *dataset,
                                        Connection *connection, GPtrArray *errors);

void catalog_free(Catalog *catalog);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Catalog, catalog_free)
