/* Renders a ServiceStatus as JSON. Each function returns a new reference. */
#pragma once

#include "base/jansson_util.h"
#include "export/service/status.h"

/* The body of /status. */
json_t *status_json_render(const ServiceStatus *status);

/* The body of /healthz. */
json_t *status_json_render_health(const ServiceStatus *status);

/* The `runs` array of /status and /runs/DATASET. */
json_t *status_json_render_runs(RunSummaryList runs);
