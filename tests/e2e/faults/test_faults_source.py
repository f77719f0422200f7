"""A database fault is injected at a random query of `export`, `feed` or `serve`."""

import contextlib
import time

import pymysql
import pytest

from fault_fixture import ROUND_COUNT
from harness import wait_until
from harness.fault_proxy import FaultProxy
from harness.feed import WAIT_TIMEOUT_SECONDS

TIMEOUT_SECONDS = 1
MAX_ATTEMPTS = 5


@pytest.fixture
def proxy(fault_fixture, db):
    account = db.create_account("SELECT, LOCK TABLES")
    db.execute(f"GRANT REPLICATION SLAVE, BINLOG MONITOR ON *.* TO {account['user']}")
    with FaultProxy(db.server) as proxy:
        source = {**account, "socket": None, "host": "127.0.0.1", "port": proxy.port,
                  "timeout": f"{TIMEOUT_SECONDS}s"}
        fault_fixture.initialize_feed(keep=1000, source=source)
        yield proxy
        fault_fixture.stop_feed()


def kill_query(fault_fixture, proxy, process):
    proxy.release_query(replacement_sql="KILL QUERY CONNECTION_ID()")


def kill_connection(fault_fixture, proxy, process):
    proxy.release_query(replacement_sql="KILL CONNECTION CONNECTION_ID()")


def truncate_response(fault_fixture, proxy, process):
    proxy.blocked_connection.truncate_response = True
    proxy.release_query()


def stall_network(fault_fixture, proxy, process):
    proxy.forwarding_enabled.clear()
    proxy.release_query()
    time.sleep(1.3 * TIMEOUT_SECONDS)
    proxy.forwarding_enabled.set()


def exhaust_connections(fault_fixture, proxy, process):
    """Exhausts `max_connections`. Returns False if rowfold exited without a refused connection."""
    initial_error_count = proxy.connection_limit_error_count
    fault_fixture.db.set_global("max_connections", 10)
    with contextlib.ExitStack() as connections:
        proxy.forwarding_enabled.clear()
        proxy.close_connections()
        wait_until(lambda: len(fault_fixture.db.execute("SHOW PROCESSLIST")) < 5,
                   "rowfold's connections to close")
        with contextlib.suppress(pymysql.OperationalError):
            while True:
                connections.enter_context(fault_fixture.db.connect())
        proxy.close_connections()
        proxy.forwarding_enabled.set()
        proxy.release_query()
        wait_until(lambda: proxy.connection_limit_error_count > initial_error_count
                   or process.status is not None,
                   "a refused connection")
    fault_fixture.db.set_global("max_connections", 151)
    return proxy.connection_limit_error_count > initial_error_count


def restart_server(fault_fixture, proxy, process):
    fault_fixture.db.server.stop()
    proxy.release_query()
    fault_fixture.db.server.start()
    fault_fixture.db.reconnect()


FAULTS = [kill_query, kill_connection, truncate_response, kill_query,
          stall_network, exhaust_connections, restart_server]


def inject_fault(fault_fixture, proxy, process, fault):
    injected = fault(fault_fixture, proxy, process) is not False
    if injected:
        fault_fixture.record_fault(f"database: {fault.__name__.replace('_', ' ')}")
    return injected


def run_with_fault(fault_fixture, proxy, fault, query_number, *arguments):
    """Injects `fault` at `query_number`. Returns the exited process and whether the fault was injected."""
    proxy.block_query(query_number)
    process = fault_fixture.rowfold.start(*arguments)
    wait_until(lambda: proxy.blocked_connection or process.status is not None, "the intercepted query")
    injected = bool(proxy.blocked_connection) and inject_fault(fault_fixture, proxy, process, fault)
    expected_statuses = [0, 1] if proxy.blocked_connection else [0]
    return process.wait(*expected_statuses, timeout=WAIT_TIMEOUT_SECONDS), injected


def count_queries(fault_fixture, proxy, *arguments):
    fault_fixture.write_random_changes()
    fault_fixture.record_snapshot()
    run_with_fault(fault_fixture, proxy, None, 0, *arguments)
    fault_fixture.assert_runs_valid()
    return proxy.query_count


def test_export_publishes_correct_run_or_no_run(fault_fixture, proxy):
    query_count = count_queries(fault_fixture, proxy, "export")
    for fault in FAULTS * ROUND_COUNT:
        fault_fixture.write_random_changes()
        fault_fixture.record_snapshot()
        initial_run_count = len(fault_fixture.get_runs())
        query_number = fault_fixture.rng.randint(1, query_count)
        process, _ = run_with_fault(fault_fixture, proxy, fault, query_number, "export")
        with fault_fixture.annotate_failure(f"{fault.__name__} at query {query_number}, {proxy.blocked_sql}"):
            assert len(fault_fixture.assert_runs_valid()) == initial_run_count + (process.status == 0)
            if process.status:
                fault_fixture.rowfold.run("export", "--resume")
                assert len(fault_fixture.assert_runs_valid()) == initial_run_count + 1
            fault_fixture.write_random_changes()
            fault_fixture.feed.run_once()
            fault_fixture.assert_replay_matches_database()


def test_feed_once_retries_after_database_fault(fault_fixture, proxy):
    query_count = count_queries(fault_fixture, proxy, "feed", "--once")
    for fault in FAULTS * ROUND_COUNT:
        for _ in range(MAX_ATTEMPTS):
            fault_fixture.write_random_changes()
            query_number = fault_fixture.rng.randint(1, query_count)
            process, injected = run_with_fault(fault_fixture, proxy, fault, query_number, "feed", "--once")
            description = f"{fault.__name__} at query {query_number}, {proxy.blocked_sql}"
            with fault_fixture.annotate_failure(description):
                assert process.status == 0, process.stderr
                fault_fixture.assert_replay_matches_database()
            if injected:
                break


def test_service_recovers_from_database_fault(fault_fixture, proxy):
    service = fault_fixture.feed.start()
    for fault in FAULTS * ROUND_COUNT:
        proxy.block_query(fault_fixture.rng.randint(1, 40))
        fault_fixture.write_random_changes()
        service.send_request("POST", "/export/item")
        service.wait_for(lambda: proxy.blocked_connection, "the intercepted query")
        with fault_fixture.annotate_failure(f"{fault.__name__} at {proxy.blocked_sql}"):
            inject_fault(fault_fixture, proxy, service.process, fault)
            fault_fixture.write_random_changes()
            fault_fixture.wait_for_replay_match()
            service.wait_for(lambda: not service.get_status()["feed"]["problem"],
                             "the feed error to clear")
            fault_fixture.assert_runs_valid(check_documents=False)


@pytest.mark.parametrize("changes", ["binlog", "poll"])
def test_status_reports_unreachable_database(fault_fixture, changes):
    with FaultProxy(fault_fixture.db.server) as proxy:
        source = {"socket": None, "host": "127.0.0.1", "port": proxy.port}
        fault_fixture.initialize_feed(changes=changes, source=source)
        service = fault_fixture.feed.start()
        proxy.rejects_connections = True
        proxy.close_connections()
        service.wait_for(lambda: "database" in (service.get_status()["feed"]["problem"] or ""),
                         "the database error in /status")
        proxy.rejects_connections = False
        service.wait_for(lambda: not service.get_status()["feed"]["problem"],
                         "the feed error to clear")
        service.stop()


@pytest.mark.skipif(ROUND_COUNT == 1, reason="waits for 30 s timeouts; set ROWFOLD_FAULT_ROUNDS")
def test_permanently_stalled_connections_are_replaced(fault_fixture, proxy):
    fault_fixture.start_feed()
    fault_fixture.write_random_changes()
    fault_fixture.wait_for_replay_match()
    proxy.blackhole_connections()
    fault_fixture.write_random_changes()
    fault_fixture.wait_for_replay_match(timeout_seconds=120)
    fault_fixture.record_fault("database: permanent stall")
    proxy.blackhole_connections()
    fault_fixture.feed.stop()
