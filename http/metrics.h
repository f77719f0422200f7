#pragma once

#include "base/buffer.h"
#include "export/service/status.h"

/* Appends `status` to `output` in the Prometheus text format. */
void metrics_append(Buffer *output, const ServiceStatus *status);
