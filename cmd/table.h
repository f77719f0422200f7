/* The commands and their common options. The man page and bash completion are generated from these. */
#pragma once

#include "cmd/command.h"

/* In the order of `rowfold --help`; null-terminated. */
extern const Command *const commands[];

typedef struct {
    char *config_path, *log_format, *log_level;
} CommonSettings;

/* Parsing `common_options` fills `common_settings`. */
extern const GOptionEntry common_options[];
extern CommonSettings common_settings;
