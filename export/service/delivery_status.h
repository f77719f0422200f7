/* Samples the destinations' part of the service status. */
#pragma once

#include "export/service/service_context.h"

/* Fills `status->destinations`, and adds their faults. Requires `status->time`. */
void delivery_status_sample(const ServiceContext *context, ServiceStatus *status);
