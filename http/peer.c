#include "http/peer.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

typedef union {
    struct sockaddr generic;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
} SocketAddress;

static void copy_endpoint(const SocketAddress *source, __be32 address[static 4], __be16 *port) {
    if (source->generic.sa_family == AF_INET6) {
        memcpy(address, &source->ipv6.sin6_addr, sizeof source->ipv6.sin6_addr);
        *port = source->ipv6.sin6_port;
    } else {
        address[0] = source->ipv4.sin_addr.s_addr;
        *port = source->ipv4.sin_port;
    }
}

/* Builds a query for the 4-tuple of `descriptor` with the peer as the source. The kernel resolves IPv4-mapped
 * addresses itself. */
static bool build_peer_query(int descriptor, struct inet_diag_req_v2 *query, GError **error) {
    SocketAddress local_address = {}, peer_address = {};
    if (getsockname(descriptor, &local_address.generic, &(socklen_t){sizeof local_address}) != 0 ||
        getpeername(descriptor, &peer_address.generic, &(socklen_t){sizeof peer_address}) != 0)
        return fail_errno(error, "cannot get the addresses of the connection");
    *query = (struct inet_diag_req_v2){.sdiag_family = (__u8)peer_address.generic.sa_family,
                                       .sdiag_protocol = IPPROTO_TCP,
                                       .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    copy_endpoint(&peer_address, query->id.idiag_src, &query->id.idiag_sport);
    copy_endpoint(&local_address, query->id.idiag_dst, &query->id.idiag_dport);
    return true;
}

static bool query_socket(int netlink_descriptor, const struct inet_diag_req_v2 *query,
                         struct inet_diag_msg *socket_info, GError **error) {
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 query;
    } request = {
        {.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
        *query};
    struct {
        struct nlmsghdr header;
        union {
            struct inet_diag_msg socket_info;
            struct nlmsgerr failure;
        };
    } response = {};
    if (send(netlink_descriptor, &request, sizeof request, 0) < 0)
        return fail_errno(error, "cannot send the sock_diag request");
    /* The kernel queues the response before `send` returns. Trailing attributes are truncated. */
    ssize_t response_size = recv(netlink_descriptor, &response, sizeof response, MSG_DONTWAIT);
    if (response_size < 0)
        return fail_errno(error, "cannot receive the sock_diag response");
    if (response.header.nlmsg_type == NLMSG_ERROR) {
        errno = -response.failure.error;
        return fail_errno(error, "sock_diag cannot find the client's socket");
    }
    if (response.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || (size_t)response_size != sizeof response)
        return fail_with_code(error, ERROR_FAILED, "unexpected sock_diag response of type %u and %zd bytes",
                              response.header.nlmsg_type, response_size);
    *socket_info = response.socket_info;
    return true;
}

bool peer_get_uid(int descriptor, uid_t *uid, GError **error) {
    struct inet_diag_req_v2 query = {};
    if (!build_peer_query(descriptor, &query, error))
        return false;
    int netlink_descriptor = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (netlink_descriptor < 0)
        return fail_errno(error, "cannot open a sock_diag netlink socket");
    struct inet_diag_msg socket_info = {};
    bool is_found = query_socket(netlink_descriptor, &query, &socket_info, error);
    close(netlink_descriptor);
    if (!is_found)
        return false;
    /* A closed socket has no inode, and may report uid 0. Without an exact match, the kernel returns a
     * listener on the source port, which has no destination port. */
    if (!socket_info.idiag_inode || socket_info.id.idiag_dport != query.id.idiag_dport)
        return fail_with_code(error, ERROR_FAILED, "the client's socket is closed");
    /* After a reset, another account's connection could have reused the 4-tuple during the query. */
    if (!build_peer_query(descriptor, &query, error))
        return false;
    *uid = socket_info.idiag_uid;
    return true;
}
