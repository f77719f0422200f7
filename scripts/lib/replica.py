"""A private replica and its primary, started and stopped together."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from servers import Server, ServerError

REPLICATION_TIMEOUT_SECONDS = 120


class Replica(Server):
    """Replicates from `primary`. `options` apply to both servers, `replica_options` only to the replica."""

    def __init__(self, directory: Path, flavor: str = "mariadb", options: Sequence[str] = (),
                 replica_options: Sequence[str] = ()) -> None:
        # Replication requires the primary's binlog.
        primary_options = [option for option in options if option != "--skip-log-bin"]
        self.primary = Server(directory / "primary", flavor, [*primary_options, "--server-id=1000"])
        log_updates_option = "--log-slave-updates" if flavor == "mariadb" else "--log-replica-updates"
        super().__init__(directory, flavor, [
            "--read-only", "--relay-log=relay",
            *([] if "--skip-log-bin" in options else [log_updates_option]), *options, *replica_options])
        self._is_mysql = flavor == "mysql"

    def __enter__(self) -> Self:
        try:
            self.primary.start()
            self.start()
            self._start_replication()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.primary.stop()

    @property
    def primary_status_query(self) -> str:
        return "SHOW BINARY LOG STATUS" if self._is_mysql else "SHOW MASTER STATUS"

    def build_wait_query(self, file: str, offset: int) -> str:
        """Returns a query that waits until `offset` in the primary's `file` is applied; -1 on timeout."""
        function = "SOURCE_POS_WAIT" if self._is_mysql else "MASTER_POS_WAIT"
        return f"SELECT {function}('{file}', {offset}, {REPLICATION_TIMEOUT_SECONDS})"

    def change_source(self, **settings: object) -> None:
        """`settings` are the options of CHANGE MASTER without their prefix, such as `delay=5`."""
        command, prefix = ("REPLICATION SOURCE", "SOURCE") if self._is_mysql else ("MASTER", "MASTER")
        assignments = ", ".join(f"{prefix}_{name} = {value!r}" for name, value in settings.items())
        self.run_sql(f"STOP REPLICA; CHANGE {command} TO {assignments}; START REPLICA")

    def _start_replication(self) -> None:
        status = self.primary.run_sql(self.primary_status_query).split("\t")
        if len(status) < 2:
            raise ServerError(f"{self.primary_status_query} on the primary returned no binlog position")
        self.change_source(host="127.0.0.1", port=self.primary.port, user="root", log_file=status[0],
                           log_pos=int(status[1]), connect_retry=1, ssl=0)
