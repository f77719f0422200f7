/* A proxy for a server's Unix socket that adds latency to every round trip.
 * Requests are delayed; responses are forwarded with splice. Runs until standard input is closed.
 *
 *     delay LISTEN_SOCKET SERVER_SOCKET MICROSECONDS
 */
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

constexpr int CHUNK_SIZE = 1 << 20;

typedef struct {
    int client_socket, server_socket;
    gint64 delay; /* microseconds */
} ProxyConnection;

typedef struct {
    gint64 due_time;
    ssize_t size;
    char bytes[];
} DelayedRequest;

static struct sockaddr_un make_socket_address(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_strlcpy(address.sun_path, path, sizeof address.sun_path);
    return address;
}

static void *forward_responses(void *argument) {
    const ProxyConnection *connection = argument;
    int pipe_descriptors[2];
    if (pipe(pipe_descriptors) != 0)
        g_error("cannot create a pipe: %s", g_strerror(errno));
    for (ssize_t sent_size = 0; sent_size >= 0;) {
        ssize_t size =
            splice(connection->server_socket, nullptr, pipe_descriptors[1], nullptr, CHUNK_SIZE, 0);
        if (size <= 0)
            break;
        for (; size > 0; size -= sent_size) {
            sent_size =
                splice(pipe_descriptors[0], nullptr, connection->client_socket, nullptr, (size_t)size, 0);
            if (sent_size <= 0)
                break;
        }
    }
    shutdown(connection->client_socket, SHUT_RDWR);
    close(pipe_descriptors[0]);
    close(pipe_descriptors[1]);
    return nullptr;
}

/* The delay starts at each request's arrival, so the delays of pipelined requests overlap. */
static void forward_requests(const ProxyConnection *connection) {
    g_autofree char *chunk = g_malloc(CHUNK_SIZE);
    GQueue delayed_requests = G_QUEUE_INIT;
    for (bool is_open = true; is_open || delayed_requests.length;) {
        const DelayedRequest *oldest_request = g_queue_peek_head(&delayed_requests);
        gint64 wait_time =
            oldest_request ? MAX(oldest_request->due_time - g_get_monotonic_time(), 0) : G_USEC_PER_SEC;
        struct timespec timeout = {wait_time / G_USEC_PER_SEC, wait_time % G_USEC_PER_SEC * 1000};
        if (!wait_time) {
            g_autofree DelayedRequest *request = g_queue_pop_head(&delayed_requests);
            is_open &=
                write(connection->server_socket, request->bytes, (size_t)request->size) == request->size;
        } else if (ppoll(&(struct pollfd){is_open ? connection->client_socket : -1, POLLIN, 0}, 1, &timeout,
                         nullptr) > 0) {
            ssize_t size = read(connection->client_socket, chunk, CHUNK_SIZE);
            is_open = size > 0;
            if (!is_open)
                continue;
            DelayedRequest *request = g_malloc(sizeof *request + (size_t)size);
            *request = (DelayedRequest){g_get_monotonic_time() + connection->delay, size};
            memcpy(request->bytes, chunk, (size_t)size);
            g_queue_push_tail(&delayed_requests, request);
        }
    }
}

static void *serve_connection(void *argument) {
    g_autofree ProxyConnection *connection = argument;
    GThread *response_thread = g_thread_new("responses", forward_responses, connection);
    forward_requests(connection);
    shutdown(connection->server_socket, SHUT_RDWR);
    g_thread_join(response_thread);
    close(connection->client_socket);
    close(connection->server_socket);
    return nullptr;
}

int main(int argc, char **argv) {
    if (argc != 4)
        g_error("usage: delay LISTEN_SOCKET SERVER_SOCKET MICROSECONDS");
    signal(SIGPIPE, SIG_IGN);
    struct sockaddr_un listen_address = make_socket_address(argv[1]),
                       server_address = make_socket_address(argv[2]);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&listen_address, sizeof listen_address) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        g_error("cannot listen on %s", argv[1]);
    puts("listening");
    fflush(stdout);
    for (struct pollfd descriptors[] = {{listener, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
         poll(descriptors, 2, -1) > 0 && !descriptors[1].revents;) {
        ProxyConnection *connection = g_new(ProxyConnection, 1);
        *connection = (ProxyConnection){.client_socket = accept(listener, nullptr, nullptr),
                                        .server_socket = socket(AF_UNIX, SOCK_STREAM, 0),
                                        .delay = g_ascii_strtoll(argv[3], nullptr, 10)};
        if (connection->server_socket < 0 ||
            connect(connection->server_socket, (struct sockaddr *)&server_address, sizeof server_address) !=
                0)
            g_error("cannot connect to %s", argv[2]);
        g_thread_unref(g_thread_new("requests", serve_connection, connection));
    }
    return unlink(argv[1]) != 0;
}
