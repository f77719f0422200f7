"""A per-test database on a shared server."""

import contextlib
import itertools

import pymysql
from pymysql.constants import CLIENT

from harness.sources import TRAITS, get_source_address
from replica import Replica

PASSWORD = "tr0ub4dor-horse"
_name_counter = itertools.count(1)


class Database:
    """On exit, drops the database and its accounts, and restores the global variables that it set.

    rowfold reads `server`, and tests write to `primary`. They differ only if `server` is a replica.
    """

    def __init__(self, server, name=None):
        self.server = server
        self.primary = server.primary if isinstance(server, Replica) else server
        self.flavor = server.flavor
        self.waits_for_replica = self.primary is not server
        self.name = name or f"test{next(_name_counter)}"
        self._primary_cleanup_sql = [f"DROP DATABASE {self.name}"]
        self._source_cleanup_sql = []
        self._connection = self._connect(self.primary, None)
        self.execute(f"CREATE DATABASE {self.name} CHARACTER SET utf8mb4; USE {self.name}")
        self._source_connection = self.connect_to_source() if self.waits_for_replica else self._connection
        self._credentials = self._create_reader_account() if "select-only" in TRAITS else {"user": "root"}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for connection in {self._connection, self._source_connection}:
            connection.close()
        cleanups = [(self.server, self._source_cleanup_sql), (self.primary, self._primary_cleanup_sql)]
        for server, statements in cleanups:
            with self._connect(server, None) as connection:
                for statement in reversed(statements):
                    _execute_statements(connection, statement)

    def _create_reader_account(self):
        """The account is shared by the session, so that a dataset can read another test database."""
        self.execute(f"CREATE USER IF NOT EXISTS reader IDENTIFIED BY '{PASSWORD}';"
                     f"GRANT SELECT ON {self.name}.* TO reader")
        self._primary_cleanup_sql.append(f"REVOKE SELECT ON {self.name}.* FROM reader")
        return {"user": "reader", "password": PASSWORD}

    def build_source_config(self, settings):
        """Returns the `source` configuration for this database; `settings` override the defaults."""
        address = {} if settings.keys() & {"socket", "host"} else get_source_address(self.server)
        return {**address, **({} if "user" in settings else self._credentials),
                "database": self.name, **settings}

    def _connect(self, server, database, **options):
        # This sql_mode permits zero dates; this time_zone makes TIMESTAMP literals UTC.
        # Without ssl_disabled, PyMySQL loads the system's CA certificates for every connection.
        return pymysql.connect(
            unix_socket=str(server.socket), user="root", database=database, charset="utf8mb4",
            autocommit=True, client_flag=CLIENT.MULTI_STATEMENTS, max_allowed_packet=1 << 30,
            init_command="SET sql_mode = 'STRICT_ALL_TABLES', time_zone = '+00:00', lock_wait_timeout = 60",
            ssl_disabled=True, **options)

    def connect(self, **options):
        """Opens a new connection to the primary. The caller closes it."""
        return self._connect(self.primary, self.name, **options)

    def connect_to_source(self):
        """Opens a new connection to the source server, for acquiring locks that block rowfold."""
        return self._connect(self.server, self.name)

    def execute(self, statements, arguments=None):
        """Runs one or more statements and returns the rows of the last."""
        rows = _execute_statements(self._connection, statements, arguments)
        self.wait_for_replica()
        return rows

    def execute_on_source(self, statements, arguments=None):
        """Runs `statements` on the source server, to access its variables, sessions or binary log."""
        return _execute_statements(self._source_connection, statements, arguments)

    def execute_unlogged(self, statements, arguments=None):
        """Runs `statements` on both the primary and the replica, with binary logging disabled."""
        self.wait_for_replica()
        for connection in {self._connection, self._source_connection}:
            _execute_statements(connection,
                                f"SET sql_log_bin = 0; {statements}; SET sql_log_bin = 1", arguments)

    def wait_for_replica(self):
        if not self.waits_for_replica or not self.server.is_running:
            return
        with self._connect(self.primary, None) as primary, self._connect(self.server, None) as replica:
            [(binlog_file, offset, *_)] = _execute_statements(primary, self.server.primary_status_query)
            [(event_count,)] = _execute_statements(replica, self.server.build_wait_query(binlog_file, offset))
            assert event_count is not None and event_count >= 0, (
                _execute_statements(replica, "SHOW REPLICA STATUS"))

    def fill_table(self, table, row_count, select_list):
        """Inserts `row_count` rows. `select_list` can use `n`, the 1-based row number."""
        select_list = select_list.replace("MD5(n)", "MD5(CONCAT(n))")  # MySQL 9.6 hashes only text.
        if self.flavor == "mariadb":
            sequence_sql = f"SELECT CAST(seq AS SIGNED) n FROM seq_1_to_{row_count}"
        else:
            self.execute(f"SET cte_max_recursion_depth = {row_count}")
            sequence_sql = (
                f"WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {row_count}) "
                "SELECT n FROM s")
        self.execute(
            f"INSERT INTO {table} SELECT {select_list} FROM ({sequence_sql}) numbers; ANALYZE TABLE {table}")

    def create_items(self, row_count, body="MD5(n)", table="item"):
        """Creates a two-column table with `row_count` rows, and returns its dataset definition."""
        self.execute(f"CREATE TABLE {table} (id INT PRIMARY KEY, body LONGTEXT)")
        self.fill_table(table, row_count, f"n, {body}")
        return {"table": table}

    def set_global(self, name, value):
        """Sets a global variable on the source server until the database is closed."""
        [(previous_value,)] = self.execute_on_source(f"SELECT @@global.{name}")
        statement = f"SET GLOBAL {name} = %s"
        if name == "binlog_format" and self.waits_for_replica:  # MySQL requires a stopped applier.
            statement = f"STOP REPLICA SQL_THREAD; {statement}; START REPLICA SQL_THREAD"
        self._source_cleanup_sql.append(statement % self._connection.escape(previous_value))
        self.execute_on_source(statement, [value])

    def create_account(self, grants="SELECT", options=""):
        """Returns the `source` settings that log in as a new account."""
        user = f"user{next(_name_counter)}"
        self.execute(f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}' {options};"
                     f"GRANT {grants} ON {self.name}.* TO {user}")
        self._primary_cleanup_sql.append(f"DROP USER {user}")
        return {"user": user, "password": PASSWORD}

    def get_connection_states(self, account):
        """Maps the id of each connection of `account` to its state, oldest first."""
        return dict(self.execute_on_source(
            "SELECT id, state FROM information_schema.processlist WHERE user = %s ORDER BY id",
            [account["user"]]))

    def kill_connection(self, connection_id):
        with contextlib.suppress(pymysql.MySQLError):  # The connection may already be closed.
            self.execute_on_source(f"KILL CONNECTION {connection_id}")

    def log_statements(self):
        """Clears and enables the general log, which `count_statements` reads."""
        self.set_global("log_output", "TABLE")
        self.execute_on_source("SET sql_log_bin = 0; TRUNCATE mysql.general_log; SET sql_log_bin = 1")
        self.set_global("general_log", 1)

    def count_statements(self, pattern):
        """Disables the general log, and returns the number of statements that match `pattern`."""
        self.set_global("general_log", 0)
        [(count,)] = self.execute_on_source(
            "SELECT COUNT(*) FROM mysql.general_log WHERE CONVERT(argument USING utf8mb4) RLIKE %s",
            [pattern])
        return count

    def count_rows_read(self):
        """Returns the server's cumulative count of rows read by scans and lookups."""
        counters = self.execute_on_source("SHOW GLOBAL STATUS LIKE 'Handler_read%'")
        return sum(int(count) for _, count in counters)


def _execute_statements(connection, statements, arguments=None):
    with connection.cursor() as cursor:
        cursor.execute(statements.strip(), arguments)
        while cursor.nextset():
            pass
        return list(cursor.fetchall())
