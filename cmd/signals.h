/* Handles signals synchronously on a dedicated thread. */
#pragma once

#include "base/cancel.h"

/* Call before any other thread starts. The first SIGINT or SIGTERM requests the returned CancelToken; a
 * second one exits the process. */
CancelToken *signals_start(void);

/* Makes SIGHUP request a reload, and limits shutdown to `timeout` microseconds. */
void signals_enable_service_mode(int64_t timeout);
bool signals_consume_reload_request(void);
