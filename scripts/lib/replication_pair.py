"""Two private servers that replicate and can swap roles repeatedly, for failover tests and benchmarks."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from replica import REPLICATION_TIMEOUT_SECONDS
from servers import Server, ServerError

# A server starts read-only and without replication, so a restart never creates a second primary.
# With innodb-flush-log-at-trx-commit=2, the tables still match the binlog after SIGKILL.
PAIR_OPTIONS = ("--read-only", "--relay-log=relay", "--innodb-flush-log-at-trx-commit=2")


@dataclass(frozen=True)
class Dialect:
    options: tuple[str, ...]
    gtid_options: tuple[str, ...]
    change_source_sql: str
    option_prefix: str
    # Options of `change_source_sql` that start after the transactions in the replica's own binlog.
    gtid_source_options: str
    binlog_status_query: str
    wait_function: str
    gtid_state: str
    reset_binlog_sql: str  # `{}` is the GTID state that the empty binlog starts with


DIALECTS = {
    "mariadb": Dialect(
        options=("--log-slave-updates", "--skip-slave-start"), gtid_options=(),
        change_source_sql="SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos; CHANGE MASTER",
        option_prefix="MASTER",
        gtid_source_options="MASTER_USE_GTID = slave_pos", binlog_status_query="SHOW MASTER STATUS",
        wait_function="MASTER_POS_WAIT", gtid_state="@@global.gtid_binlog_state",
        # Unless InnoDB's log is synced first, a reset waits up to a second for the periodic sync.
        reset_binlog_sql="SET GLOBAL gtid_slave_pos = ''; SET GLOBAL innodb_flush_log_at_trx_commit = 1;"
                         " FLUSH LOCAL ENGINE LOGS; SET GLOBAL innodb_flush_log_at_trx_commit = 2;"
                         " RESET MASTER; SET GLOBAL gtid_binlog_state = '{}'"),
    "mysql": Dialect(
        options=("--log-replica-updates", "--skip-replica-start", "--replica-parallel-workers=1"),
        gtid_options=("--gtid-mode=ON", "--enforce-gtid-consistency=ON"),
        change_source_sql="CHANGE REPLICATION SOURCE", option_prefix="SOURCE",
        gtid_source_options="SOURCE_AUTO_POSITION = 1", binlog_status_query="SHOW BINARY LOG STATUS",
        wait_function="SOURCE_POS_WAIT", gtid_state="@@global.gtid_executed",
        reset_binlog_sql="RESET BINARY LOGS AND GTIDS; SET GLOBAL gtid_purged = '{}'"),
}


class PairServer(Server):
    def kill(self) -> None:
        """Sends SIGKILL, and waits for the server to exit."""
        if self._process:
            self._process.kill()
        self.stop()

    def set_read_only(self, is_read_only: bool) -> None:
        self.run_sql(f"SET GLOBAL read_only = {is_read_only:d}")

    def kill_binlog_connections(self) -> None:
        for connection_id in self.run_sql("SELECT id FROM information_schema.processlist"
                                          " WHERE command LIKE 'Binlog Dump%'").split():
            with contextlib.suppress(ServerError):  # The connection may already be closed.
                self.run_sql(f"KILL CONNECTION {connection_id}")


class ReplicationPair:
    """`replica` replicates from `primary`, by GTID unless `uses_gtids` is false. Both log every transaction.

    Data directories that exist before the start must have equal tables.
    """

    def __init__(self, directory: Path, flavor: str = "mariadb", options: Sequence[str] = (),
                 uses_gtids: bool = True) -> None:
        self.flavor = flavor
        self._dialect = DIALECTS[flavor]
        self._uses_gtids = uses_gtids
        options = [*PAIR_OPTIONS, *self._dialect.options, *(self._dialect.gtid_options if uses_gtids else ()),
                   *options]
        self.servers = [PairServer(directory / f"server{server_id}", flavor,
                                   [*options, f"--server-id={server_id}"]) for server_id in (1, 2)]
        self.primary, self.replica = self.servers

    def __enter__(self) -> Self:
        try:
            self.reset()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for server in self.servers:
            server.kill()

    def reset(self, statements: str = "") -> None:
        """Restores the initial roles with empty binlogs. `statements` must make the servers' tables equal."""
        self.primary, self.replica = self.servers
        for server in (self.replica, self.primary):
            self._reset_server(server, statements, gtid_state="")
        self.primary.set_read_only(False)
        self.start_replication()

    def rebuild_replica(self, statements: str) -> None:
        """Discards the replica's transactions, as a restore from a backup of the idle primary does.

        `statements` must make the replica's tables equal to the primary's.
        """
        gtid_state = self.primary.run_sql(f"SELECT {self._dialect.gtid_state}").strip()
        self._reset_server(self.replica, statements, gtid_state)
        self.start_replication()

    def start_replication(self, delay_seconds: int = 0) -> None:
        """Without GTIDs, starts at the end of the primary's binlog, so the tables must be equal."""
        prefix = self._dialect.option_prefix
        position_options = self._dialect.gtid_source_options
        if not self._uses_gtids:
            file, offset = self._read_binlog_position()
            position_options = f"{prefix}_LOG_FILE = '{file}', {prefix}_LOG_POS = {offset}"
        self.replica.run_sql(
            f"STOP REPLICA; RESET REPLICA ALL; {self._dialect.change_source_sql} TO"
            f" {prefix}_HOST = '127.0.0.1',"
            f" {prefix}_PORT = {self.primary.port}, {prefix}_USER = 'root', {prefix}_SSL = 0,"
            f" {prefix}_CONNECT_RETRY = 1, {prefix}_DELAY = {delay_seconds}, {position_options};"
            " START REPLICA")

    def stop_replication(self) -> None:
        self.replica.run_sql("STOP REPLICA")

    def wait_for_replica(self) -> None:
        file, offset = self._read_binlog_position()
        result = self.replica.run_sql(
            f"SELECT {self._dialect.wait_function}('{file}', {offset}, {REPLICATION_TIMEOUT_SECONDS})")
        if not result.strip().isdecimal():
            raise ServerError(f"the replica did not reach {file}:{offset}:\n"
                              + self.replica.run_sql("SHOW REPLICA STATUS"))

    def promote_replica(self) -> None:
        """Swaps the roles without changing the old primary. Transactions not yet applied are lost."""
        self.replica.run_sql("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = 0")
        self.primary, self.replica = self.replica, self.primary

    def switch_over(self) -> None:
        """Swaps the roles without data loss. The old primary remains read-only, with no replication."""
        self.primary.set_read_only(True)
        self.wait_for_replica()
        self.promote_replica()

    def _read_binlog_position(self) -> tuple[str, int]:
        file, offset, *_ = self.primary.run_sql(self._dialect.binlog_status_query).split("\t")
        return file, int(offset)

    def _reset_server(self, server: PairServer, statements: str, gtid_state: str) -> None:
        server.start()
        server.kill_binlog_connections()
        server.run_sql("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = 1; SET sql_log_bin = 0;\n"
                       f"{statements or 'DO 0'};\n{self._dialect.reset_binlog_sql.format(gtid_state)}")
