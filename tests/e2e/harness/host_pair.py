"""Two hosts that run `serve` with `feed.failover: auto` on one database."""

import contextlib
import time

from harness import wait_until
from harness.feed import diff_documents
from harness.rowfold import Rowfold
from harness.runs import Run
from harness.service import Service

FAILOVER_TIMEOUT_SECONDS = 2
# Frequent polls by many pairs would starve the proxies, which run in the same process.
POLL_INTERVAL_SECONDS = 0.2


class HostPair(contextlib.ExitStack):
    """The caller creates the topics."""

    def __init__(self, directory, database):
        super().__init__()
        self.database, self.hosts = database, []
        for name in ("a", "b"):
            (directory / name).mkdir()
            self.hosts.append(Service(self.enter_context(Rowfold(directory / name, database))))

    def configure_host(self, host, datasets, broker_address, feed=None, kafka=None, **settings):
        host.configure(
            datasets, retention={"keep": 1000},
            feed={"failover": "auto", "failover_timeout": f"{FAILOVER_TIMEOUT_SECONDS}s", **(feed or {})},
            kafka={"bootstrap.servers": broker_address, "reconnect.backoff.max.ms": 200, **(kafka or {})},
            **settings)

    def configure(self, *arguments, **settings):
        for host in self.hosts:
            self.configure_host(host, *arguments, **settings)

    def start(self):
        """Exports on both hosts, starts them in order, and returns the publisher and the standby."""
        for host in self.hosts:
            host.rowfold.run("export")
        self.hosts[0].start(feed_state=None)
        self.wait_for(lambda: self.hosts[0].get_status()["feed"]["state"] == "running", "the first election")
        self.hosts[1].start(feed_state=None)
        return self.wait_for_roles()

    def stop(self):
        """Stops the standby first, so that it does not take over."""
        for host in reversed(self.wait_for_roles()):
            host.stop()

    @property
    def log(self):
        return "".join(f"--- {host.rowfold.directory}\n{host.log[-6000:]}" for host in self.hosts)

    def wait_for(self, condition, description):
        def poll_condition():
            return condition() or time.sleep(POLL_INTERVAL_SECONDS)
        try:
            return wait_until(poll_condition, description)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log}") from None

    def wait_for_roles(self):
        """Returns the publisher and the standby, once the standby has seen a heartbeat."""
        def find_roles():
            feeds = [host.get_status()["feed"] for host in self.hosts]
            states = [feed["state"] for feed in feeds]
            if sorted(states) == ["running", "standby"] and all(feed["publisher"] for feed in feeds):
                return self.hosts[states.index("running")], self.hosts[states.index("standby")]
            return None
        return self.wait_for(find_roles, "one publisher and one standby")

    def wait_until_idle(self, *hosts):
        """Waits until `hosts` (default: both) have no pending key and no requested sweep."""
        def is_idle():
            feeds = [dataset["feed"] for host in hosts or self.hosts
                     for dataset in host.get_status()["datasets"]]
            return not any(feed["pending"] or feed["sweep"]["requested"] for feed in feeds)
        self.wait_for(is_idle, "empty pending sets")

    def wait_for_replay_match(self, reader):
        """Waits until every run of both hosts, with the feed as `reader` reads it, equals the database."""
        for dataset in reader.rowfold.config["datasets"]:
            expected = reader.rowfold.build_expected(dataset)
            directories = [path for host in self.hosts for path in host.rowfold.list_visible_runs(dataset)]
            for directory in directories:
                run = Run(directory)

                def find_differences():
                    return diff_documents(reader.replay_messages(dataset, run), expected)
                try:
                    self.wait_for(lambda: not find_differences(), f"the replay on {directory} to match")
                except AssertionError as error:
                    raise AssertionError(f"{find_differences()}\n{error}") from None
