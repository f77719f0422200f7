/* Detects a failover. Open connections remain on the old server, so a thread opens a new one every few
 * seconds to identify the server at the address. Thread-safe. */
#pragma once

#include "export/feed/context/source_pin.h"

typedef struct SourceMonitor SourceMonitor;

/* `pin` must remain pinned until source_monitor_stop. */
SourceMonitor *source_monitor_start(SourcePin *pin);
void source_monitor_stop(SourceMonitor *monitor);

/* Requested once the pinned server must no longer be used: the address connects to another server, the server
 * changed its role, or server_select rejects it. The signal is never reset. */
CancelToken *source_monitor_get_signal(SourceMonitor *monitor);

/* Requests `signal` when the monitor's signal is requested, or immediately if it already is. `signal` must
 * outlive the monitor. */
void source_monitor_forward_signal(SourceMonitor *monitor, CancelToken *signal);

/* Why the signal was requested, or null. Valid until source_monitor_stop. */
const GError *source_monitor_get_reason(SourceMonitor *monitor);

/* Probes the address now, on the calling thread. Fails unless it still connects to the pinned server. */
[[nodiscard]] bool source_monitor_check(SourceMonitor *monitor, GError **error);
