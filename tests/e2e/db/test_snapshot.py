"""All shards, datasets and dictionaries of a run read one snapshot, under every server configuration."""

import contextlib
import random
import threading
import time

import pytest

from harness import wait_until

ACCOUNT_COUNT = 4000
SERVER_OPTIONS = {
    "binlog": (),
    "no_binlog": ("--skip-log-bin",),
    "gtids": ("--gtid-mode=ON", "--enforce-gtid-consistency=ON"),
}
DATASETS = """
    account:
      table: account
      shards: 12
      fields: [id, balance, {transfers: {lookup: counter, by: counter_id}}]
    counter: {table: counter}
"""


@pytest.fixture(params=SERVER_OPTIONS)
def server(request, server_factory, flavor):
    if request.param == "gtids" and flavor != "mysql":
        pytest.skip("requires MySQL")
    return server_factory(flavor, *SERVER_OPTIONS[request.param])


@pytest.fixture(params=["root", "select_only", "select_only_trusting"])
def account_datasets(request, db, rowfold):
    db.execute("CREATE TABLE account (id INT PRIMARY KEY, balance INT, counter_id INT);"
               "CREATE TABLE counter (id INT PRIMARY KEY, transfers INT); INSERT INTO counter VALUES (1, 0)")
    db.fill_table("account", ACCOUNT_COUNT, "n, 0, 1")
    source = {} if request.param == "root" else db.create_account()
    source["trust_binlog"] = request.param == "select_only_trusting"
    rowfold.configure(DATASETS, "counter: {table: counter, value: transfers}", source, threads=6)


@contextlib.contextmanager
def run_concurrent_writer(db, logged=True):
    """Repeatedly transfers 1 from a low to a high account id. Yields the list of transfer durations."""
    durations, errors, stop_event = [], [], threading.Event()

    def write_transfers():
        rng = random.Random(1)
        try:
            with db.connect() as connection:
                connection.query(f"SET sql_log_bin = {logged:d}")
                while not stop_event.is_set():
                    start_time = time.monotonic()
                    debit_id = rng.randint(1, ACCOUNT_COUNT // 2)
                    credit_id = debit_id + ACCOUNT_COUNT // 2
                    connection.begin()
                    connection.query(f"UPDATE account SET balance = balance - 1 WHERE id = {debit_id}")
                    connection.query(f"UPDATE account SET balance = balance + 1 WHERE id = {credit_id}")
                    connection.query("UPDATE counter SET transfers = transfers + 1 WHERE id = 1")
                    connection.commit()
                    durations.append(time.monotonic() - start_time)
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=write_transfers)
    thread.start()
    try:
        wait_until(lambda: durations or errors, "the first write")
        yield durations
    finally:
        stop_event.set()
        thread.join()
    assert not errors


def verify_latest_snapshot(rowfold):
    """Asserts that the latest run is a consistent snapshot, and returns its transfer count."""
    run = rowfold.read_latest_run("account")
    accounts = run.parse_documents()
    [counter] = rowfold.read_latest_run("counter").parse_documents()
    assert len(accounts) == ACCOUNT_COUNT
    assert sum(account["balance"] for account in accounts) == 0
    assert sum(account["balance"] for account in accounts[ACCOUNT_COUNT // 2:]) == counter["transfers"]
    assert {account["transfers"] for account in accounts} == {counter["transfers"]}
    assert run.manifest["snapshot"] == "single"
    return counter["transfers"]


def test_snapshot_is_consistent_under_concurrent_writes(db, rowfold, account_datasets):
    # At this isolation level, MariaDB silently ignores WITH CONSISTENT SNAPSHOT.
    db.set_global("tx_isolation" if db.flavor == "mariadb" else "transaction_isolation", "READ-COMMITTED")
    transfer_counts = []
    with run_concurrent_writer(db):
        for _ in range(5):
            rowfold.run("export")
            transfer_counts.append(verify_latest_snapshot(rowfold))
    assert transfer_counts == sorted(transfer_counts) and transfer_counts[0] < transfer_counts[-1]


@pytest.mark.skip_if_trait("replica", "unlogged writes are not replicated")
@pytest.mark.parametrize("server", ["binlog", "gtids"], indirect=True)
@pytest.mark.parametrize("account_datasets", ["root", "select_only"], indirect=True)
def test_snapshot_is_consistent_under_unlogged_writes(db, rowfold, account_datasets):
    with run_concurrent_writer(db, logged=False):
        for _ in range(5):
            rowfold.run("export")
            verify_latest_snapshot(rowfold)


@pytest.mark.parametrize("account_datasets", ["root", "select_only"], indirect=True)
def test_long_write_transaction_blocks_neither_export_nor_writers(db, rowfold, account_datasets):
    with db.connect() as open_transaction, run_concurrent_writer(db) as durations:
        open_transaction.begin()
        open_transaction.query(f"INSERT INTO account VALUES ({ACCOUNT_COUNT + 1}, 1000, 1)")
        rowfold.start("export").wait(timeout=30)
    assert verify_latest_snapshot(rowfold) > 0
    assert max(durations) < 10


@pytest.mark.parametrize("server", ["binlog"], indirect=True)
def test_manifest_reports_no_snapshot_for_non_transactional_table(db, rowfold):
    db.execute("CREATE TABLE flat (id INT PRIMARY KEY) ENGINE MyISAM; INSERT INTO flat VALUES (1)")
    fields = ["id", {"flat": {"one": "flat", "join": {"id": "id"}, "value": "id"}}]
    rowfold.configure({"item": db.create_items(2) | {"fields": fields}})
    run = rowfold.export()
    assert run.lines == ['{"id":1,"flat":1}', '{"id":2,"flat":null}']
    assert run.manifest["snapshot"] == "none"
