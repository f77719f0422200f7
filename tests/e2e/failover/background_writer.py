"""An application that writes random changes to the current primary, and reconnects after any error."""

import contextlib
import itertools
import threading

import pymysql

from failover_fixture import ITEM_COUNT
from harness import wait_until

WRITE_INTERVAL_SECONDS = 0.02


class BackgroundWriter:
    """Never reuses an item id, so an existing item outside `deleted_ids` has existed since its insert.

    `deleted_ids` includes the deletes that failed or were lost. `newest_id` is the last committed insert.
    """

    def __init__(self, database, rng):
        self._database, self._rng = database, rng
        self._item_ids = list(range(1, ITEM_COUNT + 1))
        self._new_ids = itertools.count(ITEM_COUNT + 1)
        self._commit_count = 0
        self.deleted_ids = set()
        self.newest_id = ITEM_COUNT

    @contextlib.contextmanager
    def run_in_background(self):
        stop_event = threading.Event()
        thread = threading.Thread(target=self._write_until_stopped, args=[stop_event])
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()

    def wait_for_commits(self, commit_count):
        expected_count = self._commit_count + commit_count
        wait_until(lambda: self._commit_count >= expected_count, f"{commit_count} commits")

    def _write_until_stopped(self, stop_event):
        while not stop_event.wait(WRITE_INTERVAL_SECONDS):
            with contextlib.suppress(pymysql.OperationalError), self._connect() as connection:
                while not stop_event.wait(WRITE_INTERVAL_SECONDS):
                    self._write_transaction(connection)

    def _connect(self):
        return pymysql.connect(unix_socket=str(self._database.pair.primary.socket), user="writer",
                               database=self._database.name, ssl_disabled=True)

    def _write_transaction(self, connection):
        rng, body = self._rng, f"write {self._commit_count}"
        new_id, part_id = next(self._new_ids), rng.randint(1, ITEM_COUNT)
        item_id = rng.choice(self._item_ids)
        statements = [f"INSERT INTO item VALUES ({new_id}, '{body}')", rng.choice([
            f"UPDATE item SET body = '{body}' WHERE id = {item_id}",
            f"UPDATE item SET body = IF(body = 'initial', 'toggled', 'initial') WHERE id = {item_id}",
            f"UPDATE part SET body = '{body}' WHERE id = {part_id}",
            f"UPDATE part SET item_id = {item_id} WHERE id = {part_id}"])]
        # The first half of the initial items is never deleted.
        deleted_id = rng.choice(self._item_ids[ITEM_COUNT // 2:])
        self.deleted_ids.add(deleted_id)
        with connection.cursor() as cursor:
            for statement in [*statements, f"DELETE FROM item WHERE id = {deleted_id}"]:
                cursor.execute(statement)
        connection.commit()
        self._item_ids.remove(deleted_id)
        self._item_ids.append(new_id)
        self.newest_id = new_id
        self._commit_count += 1
