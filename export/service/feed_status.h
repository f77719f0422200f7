/* Samples the feed's part of the service status. Every function can block on the state mutex. */
#pragma once

#include "base/jansson_util.h"
#include "export/service/service_context.h"

LagSample feed_status_sample_lag(const ServiceContext *context);

/* Fills `status->feed` except for its history, `status->dictionaries`, and the feed of each element of
 * `status->datasets`, which must already exist. Adds the faults of the feed and of the health probes. */
void feed_status_sample(const ServiceContext *context, ServiceStatus *status);

/* Returns the body of /failed: up to 1,000 failed keys of each dataset. */
json_t *feed_status_list_failed_keys(const ServiceContext *context, GError **error);
