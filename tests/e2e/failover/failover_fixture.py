"""A small dataset on a ReplicationPair, which rowfold reaches by a movable address or by a host list."""

import os
import signal

import yaml

from harness import wait_until
from harness.movable_address import MovableAddress
from harness.service import Service

ROUND_COUNT = int(os.environ.get("ROWFOLD_FAULT_ROUNDS", 1))
SEED = int(os.environ.get("ROWFOLD_FAULT_SEED", 1))
ITEM_COUNT = 60
PARTS_FIELD = {"many": "part", "join": {"item_id": "id"}, "value": "body"}
DATASETS = {"item": {"table": "item", "shards": 6, "fields": ["id", "body", {"parts": PARTS_FIELD}]}}
ROUTINGS = ("address", "host_list")
# A replica with this delay is running, but applies nothing during a test.
LONG_DELAY_SECONDS = 3600
SLOW_EXPORT_ROWS_PER_SECOND = 200


class FailoverFixture:
    def __init__(self, rowfold):
        self.rowfold, self.db, self.pair = rowfold, rowfold.database, rowfold.database.pair
        self.service = Service(rowfold)
        self.datasets = DATASETS
        self.db.execute("CREATE TABLE item (id INT PRIMARY KEY, body TEXT);"
                        "CREATE TABLE part (id INT PRIMARY KEY, item_id INT, body TEXT, KEY (item_id))")
        self.db.fill_table("item", ITEM_COUNT, "n, 'initial'")
        self.db.fill_table("part", ITEM_COUNT, "n, n, 'initial'")
        self.pair.wait_for_replica()
        self.address = MovableAddress(self.pair.primary)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # A clean shutdown, because sanitizers check for leaks at exit.
        with self.address:
            if self.service.process and self.service.process.status is None:
                self.service.stop()

    def configure(self, routing="address", source=None, **settings):
        if routing == "address":
            address = {"host": "127.0.0.1", "port": self.address.port}
        else:
            address = {"host": [f"127.0.0.1:{server.port}" for server in self.pair.servers]}
        source = {**address, "user": "reader", "tls": "off", **(source or {})}
        self.service.configure(self.datasets, source=source, retention={"keep": 1000}, **settings)

    def initialize(self, routing="address", **settings):
        """Exports, and stores a feed position that follows one published change."""
        self.configure(routing, **settings)
        self.rowfold.run("export")
        self.update_item(ITEM_COUNT, "before the failover")
        self.service.run_once()
        self.pair.wait_for_replica()

    def start_service(self, routing="address", **settings):
        """Returns once the service has published a change, so that all its connections are open."""
        self.initialize(routing, **settings)
        self.service.start()
        self.update_item(ITEM_COUNT, "the service is running")
        self.service.wait_for_replay_match()
        self.pair.wait_for_replica()

    def start_suspended_export(self):
        """Returns an export that SIGSTOP suspends after its first part, unless it has finished by then."""
        config = self.rowfold.config
        source = {**config["source"], "max_rows_per_second": SLOW_EXPORT_ROWS_PER_SECOND}
        config_path = self.rowfold.directory / "slow.yaml"
        config_path.write_text(yaml.safe_dump({**config, "source": source}, sort_keys=False))
        process = self.rowfold.start("export", "-c", config_path)
        wait_until(lambda: process.status is not None or self.rowfold.list_unfinished_parts(), "a part")
        process.send_signal(signal.SIGSTOP)
        return process

    def update_item(self, item_id, body):
        self.db.execute("UPDATE item SET body = %s WHERE id = %s", [body, item_id])

    def switch_over(self):
        self.pair.switch_over()
        self.address.move_to(self.pair.primary)

    def promote_replica(self):
        """Demotes the primary, and promotes the replica without waiting for it."""
        self.pair.primary.set_read_only(True)
        self.pair.promote_replica()
        self.address.move_to(self.pair.primary)

    def count_sweeps(self):
        return len(self.service.find_sweep_log_lines())

    def get_deleted_keys(self):
        return {message.key for message in self.service.read_messages() if message.op == "delete"}
