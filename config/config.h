/* Loads the configuration file into a validated, immutable Config. */
#pragma once

#include "config/settings.h"

/* A null `path` is ./rowfold.yaml, else /etc/rowfold/rowfold.yaml. */
Config *config_load(const char *path, GError **error);
/* Like config_load, but appends every GError to `errors`, which starts empty. Returns null if it added any.
 */
Config *config_load_collecting_errors(const char *path, GPtrArray *errors);

Config *config_ref(Config *config);
void config_unref(Config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_unref)

/* Fails with ERROR_USAGE and suggests the closest name. */
const DatasetConfig *config_find_dataset(const Config *config, const char *name, GError **error);
const DictionaryConfig *config_find_dictionary(const Config *config, const char *name, GError **error);

/* Whether `destination` receives the dataset called `dataset`. */
bool config_is_dataset_delivered(const DestinationConfig *destination, const char *dataset);

/* Returns the dataset's batching interval, else feed.interval, else `default_interval`. */
int64_t config_get_interval(const Config *config, const DatasetConfig *dataset, int64_t default_interval);
