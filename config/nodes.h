/* Reads nodes and fields. */
#pragma once

#include "config/reader.h"

/* The keys of nodes and fields, for the manual. */
extern const Option root_options[], node_options[], join_options[], many_options[], conversion_options[],
    required_options[], by_options[];

/* Reads a dataset's or dictionary's node, whose other keys are in `extra_group`. */
[[nodiscard]] bool nodes_read_root(ConfigReader *reader, const ConfigYaml *map, const char *path,
                                   NodeConfig *node, OptionGroup extra_group, GError **error);
