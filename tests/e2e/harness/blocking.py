"""Creates and observes waits on the source server."""

import contextlib
import threading

from harness import wait_until

# Far above the expected wait, and far below the duration of the rate-limited work that holds the lock.
LOCK_TIMEOUT_SECONDS = 10


def execute_with_lock_timeout(db, statements):
    """Runs `statements` on the source server. Fails if one waits LOCK_TIMEOUT_SECONDS for a metadata lock."""
    with db.connect_to_source() as connection, connection.cursor() as cursor:
        cursor.execute(f"SET lock_wait_timeout = {LOCK_TIMEOUT_SECONDS}; {statements}")
        while cursor.nextset():
            pass


def count_sessions(db, condition):
    """Counts the other sessions in the database of `db` whose process list row matches `condition`."""
    [(count,)] = db.execute_on_source("SELECT COUNT(*) FROM information_schema.processlist"
                                      f" WHERE db = DATABASE() AND id <> CONNECTION_ID() AND {condition}")
    return count


@contextlib.contextmanager
def run_long_statement(db, statement="DO SLEEP(120)"):
    """Keeps `statement`, which must call SLEEP, running on the source server."""
    with db.connect_to_source() as connection:
        def execute_until_killed():
            with contextlib.suppress(connection.Error):
                connection.query(statement)
        thread = threading.Thread(target=execute_until_killed)
        thread.start()
        try:
            wait_until(lambda: count_sessions(db, f"id = {connection.thread_id()} AND state = 'User sleep'"),
                       "the statement to start")
            yield
        finally:
            db.kill_connection(connection.thread_id())
            thread.join()


def create_gate_field(db, row_id):
    """Returns a field whose query blocks at `row_id`, without sending a row, inside `close_gate`."""
    pass_gate_sql = f"GET_LOCK('{db.name}', 120) AND RELEASE_LOCK('{db.name}')"
    return {"gate": {"sql": f"IF(self.id = {row_id}, {pass_gate_sql}, 1)"}}


@contextlib.contextmanager
def close_gate(db):
    with db.connect_to_source() as connection:
        connection.query(f"DO GET_LOCK('{db.name}', 10)")
        yield


def wait_until_stalled(db):
    wait_until(lambda: count_sessions(db, "state = 'User lock'"), "a query to stall")
