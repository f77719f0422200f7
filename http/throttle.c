#include "http/throttle.h"

#include <inttypes.h>

#include "base/log.h"
#include "sched/rate_limiter.h"

#define PARAMETER_PREFIX "rows_per_second="

bool throttle_handle_request(Request *request, GError **error) {
    guint64 rate;
    if (!g_str_has_prefix(request->query, PARAMETER_PREFIX) ||
        !g_ascii_string_to_unsigned(request->query + strlen(PARAMETER_PREFIX), 10, 0, INT64_MAX, &rate,
                                    nullptr))
        return fail_with_code(error, ERROR_USAGE,
                              "the query is `%s`, expected " PARAMETER_PREFIX
                              "N with a non-negative integer; 0 lifts the limit",
                              request->query);
    rate_limiter_override_rates((int64_t)rate);
    log_info("POST /throttle set the rate limit of exports and sweeps to %" PRIu64 " rows per second%s", rate,
             rate ? "" : ", which is no limit");
    return respond_with_json(request, MHD_HTTP_OK, json_pack("{sI}", "rows_per_second", (json_int_t)rate));
}
