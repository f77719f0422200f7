/* Checks a configuration against the server, Kafka and the disk, without modifying them. */
#pragma once

#include "base/cancel.h"
#include "config/config.h"
#include "export/setup/check/findings.h"

void check_run_all(const Config *config, CancelToken *cancel, Findings *findings);
