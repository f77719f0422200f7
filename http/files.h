/* Download routes. They use sendfile and support Range. */
#pragma once

#include "http/request.h"

/* GET /runs/DATASET/RUN/FILE. The path is built from the names in the manifest, never from request data. */
[[nodiscard]] bool files_handle_run_file(Request *request, GError **error);

/* GET /tickets/DATASET/RUN/FILE */
[[nodiscard]] bool files_handle_ticket(Request *request, GError **error);

/* GET /refs/SHA256 */
[[nodiscard]] bool files_handle_ref(Request *request, GError **error);
