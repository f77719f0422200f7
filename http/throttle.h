/* POST /throttle?rows_per_second=N */
#pragma once

#include "http/request.h"

[[nodiscard]] bool throttle_handle_request(Request *request, GError **error);
