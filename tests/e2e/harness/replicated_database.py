"""A per-test database on a ReplicationPair."""

from harness.database import Database

DATABASE_NAME = "media"
# Neither account can write to a read-only server. `reader` has only the documented grants.
RESET_SQL = f"""
    DROP DATABASE IF EXISTS {DATABASE_NAME};
    CREATE USER IF NOT EXISTS reader, writer;
    GRANT SELECT, LOCK TABLES ON {DATABASE_NAME}.* TO reader;
    GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO reader;
    GRANT SELECT, INSERT, UPDATE, DELETE ON {DATABASE_NAME}.* TO writer"""


class ReplicatedDatabase(Database):
    """Resets `pair` from any previous state. Statements run on the current primary of `pair`."""

    def __init__(self, pair):
        self.pair = pair
        pair.reset(RESET_SQL)
        super().__init__(pair.primary, DATABASE_NAME)

    def __exit__(self, *_):
        self._connection.close()

    def connect(self, **options):
        return self._connect(self.pair.primary, self.name, **options)

    def execute(self, statements, arguments=None):
        if self.primary is not self.pair.primary:
            self._connection.close()
            self.server = self.primary = self.pair.primary
            self._connection = self._source_connection = self.connect()
        return super().execute(statements, arguments)

    def rebuild_replica(self):
        """Replaces the replica's rows with the primary's, and starts replication. Writes must be paused."""
        statements = [f"USE {self.name}"]
        for (table,) in self.execute("SHOW TABLES"):
            rows = ", ".join(map(self._connection.escape, self.execute(f"SELECT * FROM {table}")))
            statements += [f"DELETE FROM {table}", f"INSERT INTO {table} VALUES {rows}"]
        self.pair.rebuild_replica(";".join(statements))
