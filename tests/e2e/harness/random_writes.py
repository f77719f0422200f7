"""Generates random SQL statements for the tables of random_schema."""

UPDATE_TIMESTAMP_TYPE = "TIMESTAMP(6) DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6)"


def add_update_timestamps(tables):
    """Adds the timestamp column that `poll` reads. Call before `tables` are created."""
    for table in tables:
        table.indexes.append([table.add_column(UPDATE_TIMESTAMP_TYPE, ["DEFAULT"], nullable=False).name])


class RandomWrites:
    def __init__(self, rng, tables):
        self._rng = rng
        self._tables = tables

    def generate_transaction(self):
        """Returns a transaction of row changes, all of which are logged as row events."""
        statements = [self._generate_write() for _ in range(self._rng.choice([1, 1, 1, 3]))]
        if len(statements) == 1:
            return statements[0]
        return "; ".join(["BEGIN", *statements, self._rng.choice(["COMMIT"] * 5 + ["ROLLBACK"])])

    def generate_untraceable_statement(self):
        """Returns DDL, or a write that is logged without row images."""
        generator = self._rng.choice([self._generate_add_column, self._generate_column_reorder,
                                      self._generate_truncate, self._generate_statement_format_update])
        return generator(self._rng.choice(self._tables))

    def _generate_write(self):
        generator = self._rng.choice([self._generate_insert, self._generate_insert, self._generate_update,
                                      self._generate_update, self._generate_reference_update,
                                      self._generate_reference_update, self._generate_key_update,
                                      self._generate_delete])
        return generator(self._rng.choice(self._tables))

    def _generate_row_limit(self):
        return f"ORDER BY RAND({self._rng.randrange(10 ** 6)}) LIMIT {self._rng.choice([1, 1, 2, 4])}"

    def _build_update_sql(self, table, columns):
        assignments = ", ".join(f"{column.name} = {column.generate_literal(self._rng)}" for column in columns)
        return f"UPDATE IGNORE {table.name} SET {assignments} {self._generate_row_limit()}"

    def _generate_insert(self, table):
        return table.build_insert_sql(self._rng, 4)

    def _generate_update(self, table):
        return self._build_update_sql(table, [self._rng.choice(table.columns)])

    def _generate_reference_update(self, table):
        if not table.references:
            return self._generate_update(table)
        return self._build_update_sql(table, self._rng.choice(table.references)[0])

    def _generate_key_update(self, table):
        return self._build_update_sql(table, [self._rng.choice(table.key)])

    def _generate_delete(self, table):
        return f"DELETE FROM {table.name} {self._generate_row_limit()}"

    def _generate_add_column(self, table):
        column = table.add_column("INT DEFAULT 7", ["1", "2"])
        table.columns.insert(0, table.columns.pop())
        return f"ALTER TABLE {table.name} ADD {column.name} {column.type} FIRST"

    def _generate_column_reorder(self, table):
        join_columns = [column for columns, _ in table.references for column in columns]
        movable_columns = [column for column in table.columns if column not in table.key + join_columns]
        if not movable_columns:
            return self._generate_add_column(table)
        column = self._rng.choice(movable_columns)
        table.columns.remove(column)
        table.columns.insert(0, column)
        null_clause = "NULL" if column.nullable else "NOT NULL"
        return f"ALTER TABLE {table.name} MODIFY {column.name} {column.type} {null_clause} FIRST"

    def _generate_truncate(self, table):
        return (f"SET foreign_key_checks = 0; TRUNCATE {table.name}; SET foreign_key_checks = 1; "
                + table.build_insert_sql(self._rng, table.insert_count))

    def _generate_statement_format_update(self, table):
        return f"SET binlog_format = STATEMENT; {self._generate_update(table)}; SET binlog_format = ROW"
