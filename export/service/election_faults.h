/* The status of `feed.failover: auto`: which host publishes, and the faults that a standby detects. */
#pragma once

#include "export/feed/context/context.h"
#include "export/service/status.h"

/* Requires `status->feed.state`. Does nothing with FAILOVER_MANUAL. */
void election_faults_sample(FeedContext *feed, ServiceStatus *status);
