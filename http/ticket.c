#include "http/ticket.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>

constexpr char QUERY_PREFIX[] = "ticket=";

/* Random, so that a ticket in a log does not help to guess a token. */
static unsigned char signing_key[32];

static void generate_signing_key() {
    if (RAND_bytes(signing_key, sizeof signing_key) != 1)
        g_error("cannot generate the signing key of download tickets");
}

static void append_field(Buffer *message, Bytes field) {
    buffer_printf(message, ":%zu:", field.size);
    buffer_append(message, field);
}

static char *format_ticket(const Request *request, int64_t expiry_time) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, generate_signing_key);
    const HttpConfig *http = &request->context->config->http;
    g_auto(Buffer) message = {};
    buffer_printf(&message, "%" PRId64, expiry_time);
    append_field(&message, bytes_from_string(http->token ? http->token : ""));
    append_field(&message, bytes_from_string(http->read_token ? http->read_token : ""));
    for (size_t i = 1; i < request->segment_count; i++)
        append_field(&message, request->segments[i]);
    g_autofree char *signature = g_compute_hmac_for_data(G_CHECKSUM_SHA256, signing_key, sizeof signing_key,
                                                         (const guchar *)message.data, message.size);
    return g_strdup_printf("%" PRId64 "-%s", expiry_time, signature);
}

char *ticket_create(const Request *request, int64_t now) {
    return format_ticket(request, now + TICKET_LIFETIME);
}

bool ticket_is_valid(const Request *request, int64_t now) {
    if (!g_str_has_prefix(request->query, QUERY_PREFIX))
        return false;
    const char *ticket = request->query + strlen(QUERY_PREFIX);
    int64_t expiry_time = g_ascii_strtoll(ticket, nullptr, 10);
    g_autofree char *expected_ticket = format_ticket(request, expiry_time);
    return now < expiry_time && strlen(ticket) == strlen(expected_ticket) &&
           CRYPTO_memcmp(ticket, expected_ticket, strlen(ticket)) == 0;
}
