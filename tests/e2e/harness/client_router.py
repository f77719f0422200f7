"""Partitions single Kafka clients from the brokers, so that many hosts can share one listener."""

import contextlib
import socket
import socketserver
import threading

from harness.brokers import BrokerProxy

# A request starts with its size, API key, API version and correlation ID, and the length of the client ID.
CLIENT_ID_OFFSET = 14


class _RoutedConnection(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            id_length = int.from_bytes(self._peek_bytes(CLIENT_ID_OFFSET)[-2:])
            client_id = self._peek_bytes(CLIENT_ID_OFFSET + id_length)[CLIENT_ID_OFFSET:].decode()
            proxy = self.server.proxies_by_client_id.get(client_id)
            if proxy and proxy.verify_request():
                proxy.finish_request(self.request, self.client_address)

    def _peek_bytes(self, size):
        return self.request.recv(size, socket.MSG_PEEK | socket.MSG_WAITALL)


class _NodeRouter(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _RoutedConnection)
        self.upstream_port, self.proxies_by_client_id = upstream_port, {}
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class ClientRouter(contextlib.ExitStack):
    """Passes each connection to `listener` to its `client.id`'s proxy. Create it before `cluster` starts."""

    def __init__(self, cluster, listener):
        super().__init__()
        self._routers = [self.enter_context(_NodeRouter(node.ports[listener])) for node in cluster.nodes]
        for node, router in zip(cluster.nodes, self._routers):
            node.advertised_ports[listener] = router.server_address[1]

    def add_client(self, client_id):
        """Returns the client's BrokerProxy for each node."""
        for router in self._routers:
            proxy = self.enter_context(BrokerProxy(router.upstream_port))
            router.proxies_by_client_id[client_id] = proxy
            proxy.shutdown()  # Only the router accepts connections.
        return [router.proxies_by_client_id[client_id] for router in self._routers]
