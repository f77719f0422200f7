/* The keys of the configuration file, other than those of nodes. */
#pragma once

#include "config/reader.h"

/* Fills a Config. */
extern const Option config_options[];

/* The keys that a dataset or a dictionary accepts in addition to the keys of its node. */
extern const Option dataset_options[], dictionary_options[];

/* Fills a DestinationConfig. */
extern const Option destination_options[];
