"""A source server fault results in a complete run or an error, never in a truncated run."""

import signal
import time

import pytest

ROW_COUNT = 6000
SENDING_STATES = ("Writing to net", "Sending to client")


def start_slow_export(db, rowfold, account):
    rowfold.configure({"item": db.create_items(ROW_COUNT) | {"shards": 12}},
                      source=account | {"max_rows_per_second": 3000}, threads=3)
    return rowfold.start_export_and_wait_for_parts(1)


def assert_run_complete_or_absent(rowfold, export, dataset, row_count):
    export.wait(0, 1)
    if export.status == 0 or rowfold.list_visible_runs(dataset):
        assert list(rowfold.read_latest_run(dataset).get_lines_by_key()) == [str(n)
                                                                             for n in range(1, row_count + 1)]
    else:
        rowfold.assert_nothing_published(dataset)


@pytest.mark.parametrize("connection_index", [0, -1], ids=["oldest", "newest"])
def test_shard_of_a_killed_connection_is_retried_in_the_same_snapshot(db, rowfold, connection_index):
    account = db.create_account("SELECT, LOCK TABLES")
    export = start_slow_export(db, rowfold, account)
    expected = rowfold.build_expected()
    db.execute("UPDATE item SET body = 'after the snapshot'")
    db.kill_connection(list(db.get_connection_states(account))[connection_index])
    export.wait()
    run = rowfold.read_latest_run()
    run.assert_documents_equal(expected)
    assert run.manifest["snapshot"] == "single"


def test_loss_of_all_connections_fails_and_can_be_resumed(db, rowfold):
    account = db.create_account()
    export = start_slow_export(db, rowfold, account)
    for connection_id in db.get_connection_states(account):
        db.kill_connection(connection_id)
    assert "connection" in export.wait(1).stderr.lower()
    rowfold.assert_nothing_published()

    rowfold.configure(rowfold.config["datasets"])
    rowfold.export("--resume").assert_documents_equal(rowfold.build_expected())


def test_unreachable_server_is_reported(rowfold):
    rowfold.configure("t: {table: t}", source={"socket": "absent.socket"})
    assert "absent.socket" in rowfold.run("export", status=1).stderr


def test_export_succeeds_with_fewer_connections_than_threads(db, rowfold):
    account = db.create_account(options="WITH MAX_USER_CONNECTIONS 2")
    rowfold.configure({"item": db.create_items(ROW_COUNT) | {"shards": 12}}, source=account, threads=8)
    rowfold.export().assert_documents_equal(rowfold.build_expected())


def test_query_error_mid_result_fails_the_export(db, rowfold):
    fields = ["id",
              {"v": {"sql": f"(SELECT 1 FROM item other WHERE other.id < 3 AND self.id = {ROW_COUNT - 1})"}}]
    rowfold.configure({"item": db.create_items(ROW_COUNT) | {"shards": 3, "fields": fields}})
    assert "more than 1 row" in rowfold.run("export", status=1).stderr
    rowfold.assert_nothing_published()


def test_table_rebuild_during_snapshot_never_truncates_the_run(db, rowfold):
    datasets = {name: db.create_items(1500, table=name) | {"shards": 6} for name in ("first", "second")}
    rowfold.configure(datasets, source={"max_rows_per_second": 1500}, threads=2)
    export = rowfold.start_export_and_wait_for_parts(1)
    db.execute("ALTER TABLE second FORCE, ALGORITHM = COPY; ALTER TABLE first FORCE, ALGORITHM = COPY")
    for name in datasets:
        assert_run_complete_or_absent(rowfold, export, name, 1500)


def test_reader_stalled_beyond_net_write_timeout_never_truncates_the_run(db, rowfold):
    account = db.create_account()
    db.set_global("net_write_timeout", 1)
    dataset = db.create_items(2000, "REPEAT(MD5(n), 500)") | {"shards": 1}
    rowfold.configure({"item": dataset}, source=account | {"max_rows_per_second": 2000}, threads=1)
    export = rowfold.start("export")
    # Suspend the export repeatedly, until the server is blocked while sending a result set.
    is_server_blocked = False
    while export.status is None and not is_server_blocked:
        export.send_signal(signal.SIGSTOP)
        time.sleep(0.005)
        is_server_blocked = any(state in SENDING_STATES
                                for state in db.get_connection_states(account).values())
        time.sleep(2.5 if is_server_blocked else 0)
        export.send_signal(signal.SIGCONT)
        time.sleep(0.001)
    assert_run_complete_or_absent(rowfold, export, "item", 2000)
    if not is_server_blocked:
        pytest.skip("the server never blocked while sending a result set")
