"""Reads rows for the reference builder. Each value is the server's raw bytes and a type kind."""

from typing import NamedTuple

from pymysql.constants import FIELD_TYPE, FLAG

BINARY_CHARSET = 63
KIND_BY_TYPE_CODE = {
    getattr(FIELD_TYPE, name): kind
    for kind, names in {
        "exact": "TINY SHORT INT24 LONG LONGLONG YEAR DECIMAL NEWDECIMAL", "float": "FLOAT",
        "double": "DOUBLE", "bit": "BIT", "date": "DATE NEWDATE", "time": "TIME", "datetime": "DATETIME",
        "timestamp": "TIMESTAMP", "json": "JSON", "geometry": "GEOMETRY",
    }.items()
    for name in names.split()
}


class Value(NamedTuple):
    raw: bytes | None
    kind: str


def quote_identifier(name):
    return "`%s`" % name.replace("`", "``")


def run_query(connection, statement):
    """Returns the rows, and each column's name and kind."""
    with connection.cursor() as cursor:
        cursor.execute(statement)
        # `cursor.description` omits character sets and flags.
        return cursor.fetchall(), [(field.name, _get_field_kind(field)) for field in cursor._result.fields]


def _get_field_kind(field):
    if field.type_code in KIND_BY_TYPE_CODE:
        return KIND_BY_TYPE_CODE[field.type_code]
    if field.flags & FLAG.SET:
        return "set"
    return "binary" if field.charsetnr == BINARY_CHARSET else "text"


class Table:
    def __init__(self, connection, name):
        self._connection = connection
        self.quoted_name = ".".join(map(quote_identifier, name.split(".", 1)))
        self.column_kinds = dict(run_query(connection, f"SELECT * FROM {self.quoted_name} LIMIT 0")[1])
        indexes, _ = run_query(connection, f"SHOW INDEX FROM {self.quoted_name} WHERE Key_name = 'PRIMARY'")
        self.primary_key = [row[4].decode() for row in indexes]
        # MariaDB implements JSON as a text column with a CHECK constraint.
        create_statement = run_query(connection, f"SHOW CREATE TABLE {self.quoted_name}")[0][0][1].decode()
        for column in self.column_kinds:
            if f"CHECK (json_valid({quote_identifier(column)}))" in create_statement:
                self.column_kinds[column] = "json"

    def read_rows(self, expressions, conditions, order):
        """Returns rows as dicts that map each column name and `("sql", expression)` to a Value."""
        select_list = [*map(self._build_column_sql, self.column_kinds), *expressions]
        rows, result_columns = self.select_rows(select_list, conditions, order)
        names = [*self.column_kinds, *(("sql", expression) for expression in expressions)]
        kinds = [*self.column_kinds.values(), *(kind for _, kind in result_columns[len(self.column_kinds):])]
        return [dict(zip(names, map(Value, row, kinds))) for row in rows]

    def select_rows(self, select_list, conditions, order=()):
        statement = f"SELECT {', '.join(select_list)} FROM {self.quoted_name} self"
        if conditions:
            statement += " WHERE " + " AND ".join(f"({condition})" for condition in conditions)
        if order:
            statement += " ORDER BY " + ", ".join(order)
        return run_query(self._connection, statement)

    def build_operand_sql(self, column, value):
        """Returns an SQL operand for `value` with the same comparison semantics as `column`."""
        if value.raw is None:
            return "NULL"
        if value.kind == "exact":
            return value.raw.decode()
        if value.kind in ("binary", "bit"):
            return f"0x{value.raw.hex()}" if value.raw else "X''"
        literal = f"_utf8mb4 X'{value.raw.hex()}'"
        if value.kind != "text":
            return literal
        # A literal would inherit the other operand's collation, so select the value from its column.
        name = f"origin.{quote_identifier(column)}"
        return (f"(SELECT {name} FROM {self.quoted_name} origin "
                f"WHERE HEX(CONVERT({name} USING utf8mb4)) = HEX({literal}) LIMIT 1)")

    def _build_column_sql(self, column):
        # The text protocol returns only six significant digits of a FLOAT.
        template = {"float": "{} + 0e0", "geometry": "ST_AsGeoJSON({})"}.get(self.column_kinds[column], "{}")
        return template.format(f"self.{quote_identifier(column)}")
