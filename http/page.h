#pragma once

#include "http/request.h"

/* Responds with the status page. It contains no data, so it is also the body of a 401, and prompts for a
 * token. */
bool page_respond(Request *request, unsigned status);

/* GET /assets/NAME: the page's style sheet and scripts. */
[[nodiscard]] bool page_handle_asset(Request *request, GError **error);
