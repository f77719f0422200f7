#include "http/access.h"

#include <openssl/crypto.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sha256.h"
#include "http/peer.h"
#include "http/ticket.h"

/* Compares hashes in constant time, which also hides the length of `token`. A blank `token` never matches. */
static bool is_matching_token(const char *request_token, const char *token) {
    if (!request_token || !token || !bytes_trim(bytes_from_string(token)).size)
        return false;
    Checksum actual_hash = sha256_hash_bytes(bytes_trim(bytes_from_string(request_token))),
             expected_hash = sha256_hash_bytes(bytes_trim(bytes_from_string(token)));
    return CRYPTO_memcmp(actual_hash.text, expected_hash.text, sizeof actual_hash.text) == 0;
}

static bool is_same_host(GUri *left, GUri *right) {
    return left && right && g_uri_get_host(left) && g_uri_get_host(right) &&
           g_ascii_strcasecmp(g_uri_get_host(left), g_uri_get_host(right)) == 0;
}

static bool is_same_host_and_port(GUri *left, GUri *right) {
    return is_same_host(left, right) && g_uri_get_port(left) == g_uri_get_port(right);
}

/* A page on another site can make a browser request a loopback address directly, which the Origin header
 * reveals, or through DNS rebinding, which the Host header reveals. */
static bool is_cross_origin(const Request *request, bool listens_on_loopback) {
    const char *public_url = request->context->config->http.public_url;
    const char *host_header = request_get_header(request, MHD_HTTP_HEADER_HOST),
               *origin_header = request_get_header(request, MHD_HTTP_HEADER_ORIGIN);
    g_autofree char *host_url = g_strconcat("http://", host_header, nullptr);
    g_autoptr(GUri) host = host_header ? g_uri_parse(host_url, G_URI_FLAGS_NONE, nullptr) : nullptr;
    g_autoptr(GUri) public_uri = public_url ? g_uri_parse(public_url, G_URI_FLAGS_NONE, nullptr) : nullptr;
    g_autoptr(GUri) origin = origin_header ? g_uri_parse(origin_header, G_URI_FLAGS_NONE, nullptr) : nullptr;
    if (origin_header && !is_same_host_and_port(origin, host) && !is_same_host_and_port(origin, public_uri))
        return true;
    if (!host_header || !listens_on_loopback || is_same_host(host, public_uri))
        return false;
    const char *name = host ? g_uri_get_host(host) : nullptr;
    return !name || !(g_hostname_is_ip_address(name) || g_ascii_strcasecmp(name, "localhost") == 0);
}

/* Accepts root and the service's own account, which can read data_dir anyway. */
static bool check_local_client(const Request *request, GError **error) {
    /* A proxy's account does not identify the proxy's client. */
    static const char *const proxy_headers[] = {
        "Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP"};
    for (size_t i = 0; i < G_N_ELEMENTS(proxy_headers); i++)
        if (request_get_header(request, proxy_headers[i]))
            return fail_with_code(error, ERROR_DENIED, "the request was forwarded by a proxy (%s header)",
                                  proxy_headers[i]);
    int descriptor =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    uid_t client_uid;
    if (!peer_get_uid(descriptor, &client_uid, error))
        return fail_with_prefix(error, "cannot identify the client's account: ");
    if (client_uid != 0 && client_uid != geteuid())
        return fail_with_code(error, ERROR_DENIED, "the client runs as uid %u", client_uid);
    return true;
}

Access access_check_request(const Request *request, const Route *route, bool listens_on_loopback,
                            GError **error) {
    const HttpConfig *http = &request->context->config->http;
    if (is_cross_origin(request, listens_on_loopback))
        return ACCESS_CROSS_ORIGIN;
    if (route && route->is_public)
        return ACCESS_GRANTED;
    if (!http->token && !http->read_token) {
        if (route && route->is_monitoring)
            return ACCESS_GRANTED;
        return check_local_client(request, error) ? ACCESS_GRANTED : ACCESS_UNTRUSTED_CLIENT;
    }
    const char *header = request_get_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    const char *request_token = header && g_ascii_strncasecmp(header, "Bearer ", strlen("Bearer ")) == 0
                                    ? header + strlen("Bearer ")
                                    : nullptr;
    bool can_write = is_matching_token(request_token, http->token),
         can_read = is_matching_token(request_token, http->read_token);
    if (can_write)
        return ACCESS_GRANTED;
    if (can_read || (route && route->accepts_ticket && ticket_is_valid(request, clock_get_monotonic())))
        return ACCESS_READ_ONLY;
    return ACCESS_NO_TOKEN;
}
