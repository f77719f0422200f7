#include "http/listener.h"

#include <netdb.h>
#include <netinet/in.h>

#include "base/address.h"
#include "base/bounded_read.h"

static void format_numeric_host(const Listener *listener, char host[static NI_MAXHOST]) {
    if (getnameinfo((const struct sockaddr *)&listener->address, listener->address_size, host, NI_MAXHOST,
                    nullptr, 0, NI_NUMERICHOST) != 0)
        host[0] = '\0';
}

static bool resolve_address(Listener *listener, const Config *config, GError **error) {
    const char *listen = config->http.listen, *colon = strrchr(listen, ':');
    bool is_bracketed = colon && listen[0] == '[' && colon[-1] == ']';
    g_autofree char *host =
        colon ? g_strndup(listen + is_bracketed, (size_t)(colon - listen) - (is_bracketed ? 2 : 0)) : nullptr;
    if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT16_MAX, nullptr, nullptr))
        return fail_with_code(error, ERROR_USAGE,
                              "%s: http.listen: expected ADDRESS:PORT, such as 127.0.0.1:8460, not `%s`",
                              config->path, listen);
    /* `localhost` often resolves to ::1 first, but most clients connect to 127.0.0.1. */
    const char *name = !*host ? "0.0.0.0" : g_str_equal(host, "localhost") ? "127.0.0.1" : host;
    struct addrinfo *addresses;
    int result =
        getaddrinfo(name, colon + 1,
                    &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, &addresses);
    if (result)
        return fail_with_code(error, ERROR_USAGE, "%s: http.listen: `%s`: %s", config->path, host,
                              gai_strerror(result));
    memcpy(&listener->address, addresses->ai_addr, addresses->ai_addrlen);
    listener->address_size = addresses->ai_addrlen;
    freeaddrinfo(addresses);
    char numeric_host[NI_MAXHOST];
    format_numeric_host(listener, numeric_host);
    listener->is_loopback = address_is_loopback(numeric_host);
    return true;
}

bool listener_resolve(Listener *listener, const Config *config, GError **error) {
    const HttpConfig *http = &config->http;
    if (!resolve_address(listener, config, error))
        return false;
    if (!listener->is_loopback && !(http->token && bytes_trim(bytes_from_string(http->token)).size))
        return fail_with_code(error, ERROR_USAGE,
                              "%s: http.listen: other machines can reach `%s`, so set http.token",
                              config->path, http->listen);
    if (!http->tls_cert)
        return true;
    g_autoptr(GError) read_error = nullptr;
    listener->certificate = file_read_bounded_string(http->tls_cert, MIB, &read_error);
    if (listener->certificate)
        listener->key = file_read_bounded_string(http->tls_key, MIB, &read_error);
    if (read_error)
        return fail_with_code(error, ERROR_USAGE, "%s: http: %s", config->path, read_error->message);
    return true;
}

void listener_clear(Listener *listener) {
    g_free(listener->certificate);
    g_free(listener->key);
    *listener = (Listener){};
}

bool listener_equal(const Listener *left, const Listener *right) {
    return left->address_size == right->address_size &&
           memcmp(&left->address, &right->address, left->address_size) == 0 &&
           g_strcmp0(left->certificate, right->certificate) == 0 && g_strcmp0(left->key, right->key) == 0;
}

uint16_t listener_get_port(const Listener *listener) {
    if (listener->address.ss_family == AF_INET6)
        return ntohs(((const struct sockaddr_in6 *)&listener->address)->sin6_port);
    return ntohs(((const struct sockaddr_in *)&listener->address)->sin_port);
}

char *listener_format_url(const Listener *listener, uint16_t port) {
    char host[NI_MAXHOST];
    format_numeric_host(listener, host);
    const char *scheme = listener->certificate ? "https" : "http";
    if (listener->address.ss_family == AF_INET6)
        return g_strdup_printf("%s://[%s]:%u", scheme, host, port);
    return g_strdup_printf("%s://%s:%u", scheme, host, port);
}
