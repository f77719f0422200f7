"""After any random history, the latest run plus the feed equals the reference implementation's output.

ROWFOLD_SEEDS sets the number of histories, for example 200.
"""

import copy
import os
import time

import pymysql
import pytest

from harness.albums import UNUSED_TABLES, VIDEO_DATASET, AlbumCase
from harness.random_case import HMAC_KEY, RandomCase
from harness.random_migrations import RandomMigrations, RandomStatements
from harness.random_writes import RandomWrites, add_update_timestamps

SEED_COUNT = int(os.environ.get("ROWFOLD_SEEDS", 8))
CHANGE_MODES = ["binlog", "poll", "sweep"]
# Raised even with IGNORE when a key update cascades onto rows that a TRUNCATE orphaned.
ER_FOREIGN_DUPLICATE_KEY = 1761


@pytest.fixture
def server(binlog_server):
    return binlog_server


class RandomHistory:
    """Runs random steps and prints each, so that the output of a failed test shows the sequence."""

    def __init__(self, db, feed, case, tables):
        self.db, self.feed, self.rng = db, feed, case.rng
        self.writes = RandomWrites(case.rng, tables)
        self.statements = RandomStatements(case.rng, tables)
        self.migrations = RandomMigrations(case.rng, tables)
        self.kafka_is_down = False

    def run_steps(self, step_weights, step_count):
        for step in self.rng.choices(list(step_weights), list(step_weights.values()), k=step_count):
            print(f"-- {step.__name__}")
            step()

    def execute_sql(self, statements):
        print(f"{statements};")
        try:
            self.db.execute(statements)
        except pymysql.OperationalError as error:
            if error.args[0] != ER_FOREIGN_DUPLICATE_KEY:
                raise
            self.db.execute("ROLLBACK; SET binlog_format = ROW")

    def write_transaction(self):
        self.execute_sql(self.writes.generate_transaction())

    def write_untraceable_change(self):
        self.execute_sql(self.writes.generate_untraceable_statement())

    def write_statement(self):
        self.execute_sql(self.rng.choice(self.statements.list_generators())())

    def write_heartbeat(self):
        self.execute_sql(self.statements.generate_heartbeat())

    def change_schema(self):
        self.execute_sql(self.rng.choice(self.migrations.list_generators())())

    def write_xa_transaction(self, step_while_prepared=None):
        step = step_while_prepared or self.rng.choice([self.sleep_random_interval, self.restart_feed])
        statements = self.statements.generate_xa_prepare(self.db.name)
        print(f"{statements};")
        with self.db.connect() as connection, connection.cursor() as cursor:
            try:
                for statement in statements.split("; "):
                    cursor.execute(statement)
            except pymysql.OperationalError as error:
                if error.args[0] != ER_FOREIGN_DUPLICATE_KEY:
                    raise
                return
            try:
                step()
            finally:
                cursor.execute(f"XA {self.rng.choice(['COMMIT'] * 3 + ['ROLLBACK'])} '{self.db.name}'")
        self.db.wait_for_replica()

    def restart_feed(self):
        """Stores the position at the end of the log first, unless that would wait for Kafka."""
        self.feed.process.kill()
        if not self.kafka_is_down:
            self.db.wait_for_replica()
            self.feed.run_once()
        self.feed.process = self.feed.spawn_process()

    def update_external_keys(self):
        """Changes documents through a cascade, which logs no event for any table in the definition."""
        self.execute_sql(f"UPDATE IGNORE {self.rng.choice(['label', 'studio'])} SET id = -id "
                         f"ORDER BY RAND({self.rng.randrange(10 ** 6)}) LIMIT 2")

    def sleep_random_interval(self):
        time.sleep(self.rng.random() / 10)

    def rotate_binlog(self):
        self.db.execute_on_source("FLUSH BINARY LOGS")

    def run_export(self):
        # Usually skipped during an outage, when `export` blocks on Kafka for several seconds.
        if not self.kafka_is_down or self.rng.random() < 0.2:
            self.feed.rowfold.run("export")

    def kill_and_restart_feed(self):
        assert self.feed.process.status is None, self.feed.process.stderr
        self.feed.process.kill()
        for _ in range(self.rng.randrange(3)):
            self.write_transaction()
        # Does not wait for startup, so that the next kill can interrupt it.
        self.feed.process = self.feed.spawn_process()

    def toggle_kafka(self):
        if self.feed.kafka:
            self.kafka_is_down = not self.kafka_is_down
            (self.feed.kafka.stop_broker if self.kafka_is_down else self.feed.kafka.start_broker)()

    def drain_feed(self):
        """Kills the feed, then delivers every committed change with `feed --once`."""
        if self.kafka_is_down:
            self.toggle_kafka()
        assert self.feed.process.status is None, self.feed.process.stderr
        self.feed.process.kill()
        self.feed.run_once()


def create_case_with_external_keys(seed):
    case = AlbumCase(seed)
    case.datasets = copy.deepcopy(case.datasets)
    fields = case.datasets["album"]["fields"]
    fields["label"] = "label_id"
    fields["videos"]["fields"]["studio"] = "studio_id"
    return case


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_row_changes_are_traced_without_sweep(db, rowfold, feed, seed):
    """Asserts every few writes, because a later write to the same root would mask a lost change."""
    has_cascades = seed % 4 == 3
    case = create_case_with_external_keys(seed) if has_cascades else RandomCase(seed - seed // 4)
    case.load(db)
    feed.initialize(case.datasets, case.dictionaries, retention={"keep": 100}, hmac_key=HMAC_KEY)
    first_run = rowfold.read_latest_run()
    read_tables = [table for table in case.tables if table.name not in UNUSED_TABLES]
    history = RandomHistory(db, feed, case, read_tables)
    write_weights = {history.write_transaction: 8, history.update_external_keys: 3 if has_cascades else 0}
    for _ in range(8):
        if history.rng.random() < 0.5:
            feed.start()
            history.run_steps({**write_weights, history.sleep_random_interval: 2,
                               history.kill_and_restart_feed: 1, history.rotate_binlog: 1}, 5)
            history.drain_feed()
        else:
            history.run_steps({**write_weights, history.run_export: 1}, 4)
            feed.run_once()
        feed.assert_replay_matches_database(first_run)
        assert feed.find_sweep_log_lines() == []


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.extended)
                                       for seed in range(1, SEED_COUNT // 2))])
def test_no_statement_migration_or_xa_transaction_is_lost(db, rowfold, feed, seed):
    """Asserts after each of them, because the sweep that the next one causes would mask a lost change."""
    case = RandomCase(2000 + seed) if seed % 2 else create_case_with_external_keys(seed)
    case.load(db)
    feed.initialize(case.datasets, case.dictionaries, hmac_key=HMAC_KEY)
    history = RandomHistory(db, feed, case, case.tables)
    generators = [*history.statements.list_generators(), *history.migrations.list_generators(), None]
    for generator in history.rng.sample(generators, len(generators)):
        is_running = history.rng.random() < 0.5
        if is_running:
            feed.start()
        history.run_steps({history.write_heartbeat: 1, history.sleep_random_interval: is_running}, 2)
        if generator:
            history.execute_sql(generator())
        else:
            history.write_xa_transaction(None if is_running else feed.run_once)
        if is_running:
            history.sleep_random_interval()
            history.drain_feed()
        else:
            feed.run_once()
        feed.assert_replay_matches_database()


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.extended)
                                       for seed in range(1, SEED_COUNT // 4))])
@pytest.mark.parametrize("changes", CHANGE_MODES)
@pytest.mark.parametrize("transport", ["files", pytest.param("kafka", marks=pytest.mark.any_server)],
                         indirect=True)
def test_replay_matches_database_after_random_faults(db, rowfold, transport, feed, changes, seed):
    if seed % 2:
        case = RandomCase(1000 + seed * 3 + CHANGE_MODES.index(changes))
    else:
        case = AlbumCase(seed)
        case.datasets["video"] = VIDEO_DATASET
    if changes == "poll":
        add_update_timestamps(case.tables)
    case.load(db)
    feed.configure(case.datasets, case.dictionaries, changes, feed={"sweep": "200ms"},
                   retention={"keep": 100}, hmac_key=HMAC_KEY)
    rowfold.run("export")
    first_runs = [rowfold.read_latest_run(dataset) for dataset in case.datasets]
    history = RandomHistory(db, feed, case, case.tables)
    for _ in range(2):
        feed.start()
        history.run_steps({history.write_transaction: 20, history.sleep_random_interval: 6,
                           history.write_untraceable_change: 2, history.run_export: 2,
                           history.kill_and_restart_feed: 3, history.toggle_kafka: 2,
                           history.rotate_binlog: 1, history.write_statement: 2, history.write_heartbeat: 2,
                           history.change_schema: 2, history.write_xa_transaction: 1}, 40)
        history.drain_feed()
        feed.assert_replay_matches_database(*first_runs)
