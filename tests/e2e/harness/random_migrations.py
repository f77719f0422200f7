"""Generates the SQL of random schema changes, and of writes that are logged as statements."""

import dataclasses

from harness.albums import CascadingTable
from harness.random_schema import get_column_names
from harness.random_writes import RandomWrites


def wrap_in_statement_format(statement):
    return f"SET binlog_format = STATEMENT; {statement}; SET binlog_format = ROW"


class RandomStatements(RandomWrites):
    """Each write changes a table of the case, but most name only other objects."""

    def list_generators(self):
        return [self.generate_direct_write, self.generate_trigger_write, self.generate_view_write,
                self.generate_function_write, self.generate_multi_table_write]

    def generate_direct_write(self):
        """A delete or a key update also cascades, if the case has foreign keys."""
        generator = self._rng.choice([self._generate_delete, self._generate_key_update,
                                      self._generate_insert])
        return wrap_in_statement_format(generator(self._rng.choice(self._tables)))

    def _generate_optional_drop(self, *objects):
        """Without the object, only the log shows what the statement did."""
        return self._rng.choice(["DO 0", *(f"DROP {name}" for name in objects)])

    def generate_trigger_write(self):
        return "; ".join([
            "CREATE TABLE IF NOT EXISTS relay (n INT)", "DROP TRIGGER IF EXISTS forward",
            f"CREATE TRIGGER forward AFTER INSERT ON relay FOR EACH ROW {self._generate_write()}",
            wrap_in_statement_format("INSERT INTO relay VALUES (1)"),
            self._generate_optional_drop("TRIGGER forward", "TABLE relay; CREATE TABLE relay (n INT)")])

    def generate_view_write(self):
        table = self._rng.choice(self._tables)
        return "; ".join([
            f"CREATE OR REPLACE VIEW projection AS SELECT * FROM {table.name}",
            wrap_in_statement_format(self._generate_delete(dataclasses.replace(table, name="projection"))),
            self._generate_optional_drop("VIEW projection")])

    def generate_function_write(self):
        call = self._rng.choice(["DO mutate()", "INSERT INTO heartbeat VALUES (mutate())",
                                 "INSERT INTO heartbeat SELECT n FROM mutation"])
        return "; ".join([
            "CREATE TABLE IF NOT EXISTS heartbeat (n INT)", "DROP FUNCTION IF EXISTS mutate",
            "CREATE FUNCTION mutate() RETURNS INT DETERMINISTIC "
            f"BEGIN {self._generate_write()}; RETURN 1; END",
            "CREATE OR REPLACE VIEW mutation AS SELECT mutate() n", wrap_in_statement_format(call),
            self._generate_optional_drop("FUNCTION mutate")])

    def generate_multi_table_write(self):
        table = self._rng.choice(self._tables)
        column = self._rng.choice([column for column in table.columns if column not in table.key] or [None])
        tables = f"heartbeat {self._rng.choice([',', 'JOIN'])} {table.name} t"
        condition = f"CRC32(t.{table.key[0].name}) % 4 = {self._rng.randrange(4)}"
        statements = [f"DELETE t FROM {tables} WHERE {condition}"]
        if column:
            statements.append(f"UPDATE IGNORE {tables} SET t.{column.name} = "
                              f"{column.generate_literal(self._rng)} WHERE {condition}")
        return f"{self.generate_heartbeat()}; {wrap_in_statement_format(self._rng.choice(statements))}"

    def generate_heartbeat(self):
        """Changes no table of the case."""
        return ("CREATE TABLE IF NOT EXISTS heartbeat (n INT); "
                + wrap_in_statement_format("INSERT INTO heartbeat VALUES (UNIX_TIMESTAMP(NOW()))"))

    def generate_xa_prepare(self, xid):
        return (f"XA START '{xid}'; {self._generate_write()}; {self._generate_write()}; XA END '{xid}'; "
                f"XA PREPARE '{xid}'")


class RandomMigrations(RandomWrites):
    def list_generators(self):
        return [self.generate_instant_alters, self.generate_index_change, self.generate_online_schema_change]

    def generate_instant_alters(self):
        """The rows between the two statements have a layout that no longer exists."""
        table = self._rng.choice(self._tables)
        return "; ".join([f"ALTER TABLE {table.name} ADD scratch INT {self._rng.choice(['', 'FIRST'])}",
                          self._generate_reference_update(table),
                          f"ALTER TABLE {table.name} DROP scratch", self._generate_reference_update(table)])

    def generate_index_change(self):
        table = self._rng.choice(self._tables)
        return "; ".join([f"CREATE INDEX scratch ON {table.name} ({table.key[0].name})",
                          self._generate_update(table), f"ALTER TABLE {table.name} COMMENT 'indexed'",
                          f"DROP INDEX scratch ON {table.name}"])

    def generate_online_schema_change(self):
        """The steps of pt-online-schema-change, which here reverses the order of the columns."""
        table = self._rng.choice(self._tables)
        name, shadow = table.name, f"_{table.name}_new"
        create_sql = dataclasses.replace(table, name=shadow, columns=table.columns[::-1]).build_create_sql()
        column_names = get_column_names(table.columns)
        columns = ", ".join(column_names)
        insert_sql = (f"INSERT IGNORE INTO {shadow} ({columns}) "
                      f"VALUES ({', '.join(f'NEW.{column}' for column in column_names)})")
        delete_sql = (f"DELETE FROM {shadow} WHERE "
                      + " AND ".join(f"{column.name} = OLD.{column.name}" for column in table.key))
        triggers = {"INSERT": insert_sql, "UPDATE": f"BEGIN {delete_sql}; {insert_sql}; END",
                    "DELETE": delete_sql}
        # A renamed table keeps the foreign keys that reference it.
        swap_sql = (f"SET foreign_key_checks = 0; DROP TABLE {name}; RENAME TABLE {shadow} TO {name}; "
                    "SET foreign_key_checks = 1" if self._is_referenced(table) else
                    f"RENAME TABLE {name} TO _old, {shadow} TO {name}; DROP TABLE _old")
        statements = [create_sql,
                      *(f"CREATE TRIGGER copy_{event} AFTER {event} ON {name} FOR EACH ROW {body}"
                        for event, body in triggers.items()),
                      self._generate_update(table),
                      f"INSERT IGNORE INTO {shadow} ({columns}) SELECT {columns} FROM {name}",
                      self._generate_delete(table), swap_sql, self._generate_reference_update(table)]
        table.columns.reverse()
        return "; ".join(statements)

    def _is_referenced(self, table):
        return any(target is table for other in self._tables if isinstance(other, CascadingTable)
                   for _, target in other.references)
