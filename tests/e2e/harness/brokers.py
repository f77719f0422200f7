"""Test support for real Kafka brokers: the skip mark, and fault proxies before a listener."""

import contextlib
import os
import socket

import pytest

from harness.fault_proxy import FaultProxy

requires_kafka = pytest.mark.skipif(
    not os.environ.get("ROWFOLD_KAFKA"), reason="needs Apache Kafka; run scripts/test --all")


class BrokerProxy(FaultProxy):
    """The `server` argument is the port of a broker's listener."""

    def get_upstream_address(self, port):
        return "127.0.0.1", port

    def create_upstream_socket(self):
        upstream = socket.socket()
        upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return upstream


class ListenerProxy(contextlib.ExitStack):
    """Makes each node of `cluster` advertise a proxy for `listener`. Create it before the cluster starts."""

    def __init__(self, cluster, listener):
        super().__init__()
        self.proxies = [self.enter_context(BrokerProxy(node.ports[listener])) for node in cluster.nodes]
        for node, proxy in zip(cluster.nodes, self.proxies):
            node.advertised_ports[listener] = proxy.port

    def pause_traffic(self):
        """Keeps connections open and buffers their bytes, which `resume_traffic` delivers late."""
        for proxy in self.proxies:
            proxy.forwarding_enabled.clear()

    def reject_connections(self):
        """Closes the current connections, and each new one until `resume_traffic`."""
        for proxy in self.proxies:
            proxy.rejects_connections = True
            proxy.close_connections()

    def resume_traffic(self):
        for proxy in self.proxies:
            proxy.rejects_connections = False
            proxy.forwarding_enabled.set()
