#include "db/connection_limit.h"

#include <inttypes.h>

#include "base/retry.h"
#include "db/client.h"
#include "db/result.h"

constexpr int64_t REFUSAL_RETENTION = 30 * SECOND;

/* Lets another rowfold process notice the limit with its next probe, and close its idle connections. */
constexpr int64_t RETRY_TIMEOUT = 10 * SECOND;
constexpr int64_t FIRST_RETRY_DELAY = 20 * MILLISECOND;
constexpr int64_t MAX_RETRY_DELAY = 500 * MILLISECOND;

bool connection_limit_is_reached() {
    int64_t refusal_time = connection_get_last_refusal_time();
    return refusal_time && clock_get_monotonic() - refusal_time < REFUSAL_RETENTION;
}

bool connection_limit_retry(ConnectCallback connect, void *context, CancelToken *cancel, GError **error) {
    for (Retry retry = {.timeout = RETRY_TIMEOUT,
                        .first_delay = FIRST_RETRY_DELAY,
                        .max_delay = MAX_RETRY_DELAY};
         ;) {
        int64_t start_time = clock_get_monotonic();
        g_autoptr(GError) connect_error = nullptr;
        if (connect(context, &connect_error))
            return true;
        if (connection_get_last_refusal_time() < start_time)
            return fail_with_cause(error, &connect_error);
        if (!retry_wait(&retry, &connect_error, cancel, error))
            return false;
    }
}

typedef struct {
    const SourceConfig *source;
    CancelToken *cancel;
    Connection *connection;
} OpenRequest;

static bool open_connection(void *context, GError **error) {
    OpenRequest *request = context;
    request->connection = connection_open(request->source, request->cancel, error);
    return request->connection != nullptr;
}

Connection *connection_limit_open(const SourceConfig *source, CancelToken *cancel, GError **error) {
    OpenRequest request = {.source = source, .cancel = cancel};
    return connection_limit_retry(open_connection, &request, cancel, error) ? request.connection : nullptr;
}

bool connection_limit_check(Connection *connection, unsigned required_count, const char *activity,
                            GError **error) {
    /* The session's value is the account's limit if it has one, else the global one. 0 is no limit, and so
     * is MariaDB's -1 for an account that can connect at all. */
    g_autoptr(Result) limit =
        result_query(connection, "SELECT GREATEST(@@max_user_connections, 0), CURRENT_USER()", error);
    if (!limit)
        return false;
    uint64_t max_count = result_get_unsigned(limit, 0, 0);
    if (!max_count || max_count >= required_count)
        return true;
    return fail_with_code(error, ERROR_USAGE,
                          "MAX_USER_CONNECTIONS of the account %s is %" PRIu64
                          ", but %s needs at least %u; raise it with ALTER USER",
                          result_get_string(limit, 0, 1), max_count, activity, required_count);
}
