#include "http/peer.h"

#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/unit.h"

typedef struct {
    int client, server;
} SocketPair;

static struct addrinfo *resolve_address(const char *host, const char *port) {
    struct addrinfo *address = nullptr;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    CU_ASSERT_FATAL(getaddrinfo(host, port, &hints, &address) == 0);
    return address;
}

/* Returns false if `listen_host` cannot be bound, as on a host without IPv6. */
static bool connect_socket_pair(const char *listen_host, const char *connect_host, SocketPair *pair) {
    struct addrinfo *address = resolve_address(listen_host, "0");
    int listener = socket(address->ai_family, SOCK_STREAM, 0);
    bool is_bound = listener >= 0 && bind(listener, address->ai_addr, address->ai_addrlen) == 0;
    if (is_bound) {
        char port[NI_MAXSERV];
        CU_ASSERT_FATAL(listen(listener, 1) == 0);
        CU_ASSERT_FATAL(getsockname(listener, address->ai_addr, &address->ai_addrlen) == 0);
        getnameinfo(address->ai_addr, address->ai_addrlen, nullptr, 0, port, sizeof port, NI_NUMERICSERV);
        freeaddrinfo(address);
        address = resolve_address(connect_host, port);
        pair->client = socket(address->ai_family, SOCK_STREAM, 0);
        CU_ASSERT_FATAL(pair->client >= 0 &&
                        connect(pair->client, address->ai_addr, address->ai_addrlen) == 0);
        pair->server = accept(listener, nullptr, nullptr);
    }
    freeaddrinfo(address);
    if (listener >= 0)
        close(listener);
    return is_bound;
}

TEST(peer_uid_is_the_client_socket_owner_until_it_closes) {
    const char *const hosts[][2] = {{"127.0.0.1", "127.0.0.1"},
                                    {"::1", "::1"},
                                    {"::ffff:127.0.0.1", "127.0.0.1"},
                                    {"::ffff:127.0.0.1", "::ffff:127.0.0.1"}};
    /* As root, changes the owner of the client socket, so that it differs from the server socket's. */
    uid_t expected_uid = geteuid() ? geteuid() : 65'534;
    for (size_t i = 0; i < G_N_ELEMENTS(hosts); i++) {
        SocketPair pair;
        if (!connect_socket_pair(hosts[i][0], hosts[i][1], &pair)) {
            CU_ASSERT(i > 0);
            printf("skipped %s: the address is not available\n", hosts[i][0]);
            continue;
        }
        g_assert(pair.client >= 0 && pair.server >= 0);
        CU_ASSERT(fchown(pair.client, expected_uid, (gid_t)-1) == 0);
        uid_t uid = 0;
        CU_ASSERT(peer_get_uid(pair.server, &uid, nullptr));
        CU_ASSERT_EQUAL(uid, expected_uid);
        shutdown(pair.client, SHUT_WR);
        CU_ASSERT(peer_get_uid(pair.server, &uid, nullptr));
        close(pair.client);
        CU_ASSERT_FALSE(peer_get_uid(pair.server, &uid, nullptr));
        close(pair.server);
    }
}

TEST(peer_uid_is_unknown_after_a_reset) {
    SocketPair pair = {};
    CU_ASSERT_FATAL(connect_socket_pair("127.0.0.1", "127.0.0.1", &pair));
    setsockopt(pair.client, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    close(pair.client);
    uid_t uid;
    CU_ASSERT_FALSE(peer_get_uid(pair.server, &uid, nullptr));
    close(pair.server);
}
