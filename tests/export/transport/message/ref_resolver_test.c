#include "export/transport/message/ref_resolver.h"

#include <arpa/inet.h>
#include <microhttpd.h>

#include "export/transport/message/refs.h"
#include "tests/export/transport/transport_fixture.h"

#define DOCUMENT "{\"id\":1}"

typedef struct MHD_Daemon MockRefServer;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MockRefServer, MHD_stop_daemon)

static enum MHD_Result handle_request(void *, struct MHD_Connection *connection, const char *path,
                                      const char *, const char *, const char *, size_t *, void **) {
    const char *token = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization");
    const char *body = g_str_equal(path, "/altered")     ? "{\"id\":2}"
                       : g_str_equal(path, "/oversized") ? DOCUMENT " "
                                                         : DOCUMENT;
    unsigned status = g_strcmp0(token, "Bearer secret") != 0 ? 401 : g_str_equal(path, "/moved") ? 302 : 200;
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(body), (void *)body, MHD_RESPMEM_PERSISTENT);
    MHD_add_response_header(response, "Location", "/document");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static MockRefServer *start_server(char **url) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    MockRefServer *server =
        MHD_start_daemon(MHD_USE_INTERNAL_POLLING_THREAD, 0, nullptr, nullptr, handle_request, nullptr,
                         MHD_OPTION_SOCK_ADDR, &address, MHD_OPTION_END);
    *url =
        g_strdup_printf("http://127.0.0.1:%d", MHD_get_daemon_info(server, MHD_DAEMON_INFO_BIND_PORT)->port);
    return server;
}

/* `expected` is the resolved document, or a substring of the error message. */
static void assert_resolves(RefResolver *resolver, const char *base_url, const char *path,
                            const char *expected) {
    Checksum sha256 = sha256_hash_bytes(BYTES(DOCUMENT));
    g_autofree char *pointer =
        g_strdup_printf("{\"_ref\":{\"url\":\"%s%s\",\"bytes\":%zu,\"sha256\":\"%s\"}}", base_url, path,
                        strlen(DOCUMENT), sha256.text);
    g_auto(Buffer) document = {};
    g_autoptr(GError) error = nullptr;
    if (ref_resolve(resolver, bytes_from_string(pointer), &document, &error))
        ASSERT_BYTES(buffer_get_bytes(&document), expected);
    else
        ASSERT_BYTES(bytes_from_string(strstr(error->message, expected) ? expected : error->message),
                     expected);
}

TEST(token_is_sent_only_to_trusted_origins_and_responses_are_verified) {
    g_autofree char *public_url = nullptr, *trusted_url = nullptr, *untrusted_url = nullptr;
    g_autoptr(MockRefServer) public_server = start_server(&public_url),
                             trusted_server = start_server(&trusted_url),
                             untrusted_server = start_server(&untrusted_url);
    g_autofree char *yaml = g_strdup_printf("http: {public_url: '%s/'}", public_url);
    g_autoptr(Config) config = transport_fixture_load_config(yaml);
    RefAccess access = {.token = "secret", .trusted_urls = (const char *const[]){trusted_url, nullptr}};
    g_autoptr(RefResolver) resolver = ref_resolver_new(config, access, nullptr, nullptr);
    assert_resolves(resolver, public_url, "/document", DOCUMENT);
    assert_resolves(resolver, trusted_url, "/document", DOCUMENT);
    assert_resolves(resolver, untrusted_url, "/document", "--trust");
    assert_resolves(resolver, public_url, "/altered", "SHA-256");
    assert_resolves(resolver, public_url, "/oversized", "larger than the limit of 8 bytes");
    assert_resolves(resolver, public_url, "/moved", "302");
    assert_resolves(resolver, "file://", config->path, "not an http or https URL");

    Checksum stored_sha256;
    REQUIRE(refs_store(config, BYTES(DOCUMENT), &stored_sha256, nullptr));
    assert_resolves(resolver, untrusted_url, "/document", DOCUMENT);
}
