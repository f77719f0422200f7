/* The settings of `feed.failover` that depend on other settings. */
#pragma once

#include "config/settings.h"
#include "config/yaml.h"

/* Checks them, and sets the default of `feed.control_topic`. `root` is the file's top-level map. */
[[nodiscard]] bool config_resolve_failover(Config *config, const ConfigYaml *root, GError **error);
