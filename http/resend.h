#pragma once

#include "http/request.h"

/* POST /resend/DATASET */
[[nodiscard]] bool resend_handle_request(Request *request, GError **error);
