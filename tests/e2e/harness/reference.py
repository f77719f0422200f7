"""An independent, unoptimized reference implementation of document definitions.

It runs one query for each row and node, so the server alone determines equality and sort order.
"""

from harness.reference_tables import Table, quote_identifier
from harness.reference_values import (FLOAT_DELIMITER, ExpectedDocument, quote_json, render_constant,
                                      render_hmac, render_value)
from harness.runs import format_key, parse_json


class RowDropped(Exception):
    """A required field has no matching row, so the enclosing row is dropped."""


def convert_to_list(value):
    return value if isinstance(value, list) else [value]


def normalize_field(field):
    return {"column": field} if isinstance(field, str) else field


def is_nested_object(field):
    return "fields" in field and not field.keys() & {"one", "many"}


def iterate_named_fields(node, table):
    """Yields (output name, field) for each field of `node`, in output order."""
    for item in convert_to_list(node.get("fields", "*")):
        if item == "*":
            yield from ((name, normalize_field(name))
                        for name in table.column_kinds if name not in node.get("omit", []))
        elif isinstance(item, str):
            yield item, normalize_field(item)
        elif isinstance(item, list):
            yield from iterate_named_fields({**node, "fields": item}, table)
        else:
            yield from ((name, normalize_field(field)) for name, field in item.items())


def iterate_sql_expressions(node, table):
    """Yields the `sql` expressions that are evaluated on the row of `node`."""
    fields = [normalize_field(node[name]) for name in ("value", "keyed_by", "grouped_by") if name in node]
    for field in fields + [field for _, field in iterate_named_fields(node, table)]:
        if "sql" in field:
            yield field["sql"]
        elif is_nested_object(field):
            yield from iterate_sql_expressions(field, table)


def format_json_array(items):
    return "[%s]" % ",".join(items)


def format_json_object(members):
    return "{%s}" % ",".join(f"{quote_json(name)}:{value}" for name, value in members)


def parse_rendered_value(text):
    return parse_json(text.replace(FLOAT_DELIMITER, ""))


class ReferenceBuilder:
    """Caches query results: create a new instance after the database changes."""

    def __init__(self, database, config):
        self._config = config
        self._connection = database.connect(use_unicode=False)
        self._connection.decoders = {}
        self._tables = {}
        self._match_cache = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._connection.close()

    def build_documents(self, dataset):
        """Maps key text to ExpectedDocument, in key order."""
        node = self._config["datasets"][dataset]
        table = self._get_table(node["table"])
        key = convert_to_list(node.get("key", table.primary_key))
        fields = [field for _, field in iterate_named_fields(node, table)]
        key_fields = [next(field for field in fields if field.get("column") == column) for column in key]
        documents = {}
        for row, text in self._read_rows(node, table, [], key):
            key_values = [parse_rendered_value(self._render_field(field, table, row)) for field in key_fields]
            documents[format_key(key_values)] = ExpectedDocument(text)
        return documents

    def _get_table(self, name):
        if name not in self._tables:
            self._tables[name] = Table(self._connection, name)
        return self._tables[name]

    def _read_rows(self, node, table, conditions, order):
        """Returns (row, JSON text) for each row of `node` that is not dropped."""
        terms = []
        for term in order:
            column, _, direction = (term, "", "") if term in table.column_kinds else term.rpartition(" ")
            terms.append(f"self.{quote_identifier(column)} {direction}")
        results = []
        for row in table.read_rows(list(iterate_sql_expressions(node, table)),
                                   conditions + _get_where_conditions(node), terms):
            try:
                results.append((row, self._render_row(node, table, row)))
            except RowDropped:
                continue
        return results

    def _render_row(self, node, table, row):
        if "value" in node:
            return self._render_field(normalize_field(node["value"]), table, row)
        fields = iterate_named_fields(node, table)
        return format_json_object((name, self._render_field(field, table, row)) for name, field in fields)

    def _render_field(self, field, table, row):
        if "constant" in field:
            return render_constant(field["constant"])
        if "column" in field or "sql" in field:
            value = row[field["column"]] if "column" in field else row["sql", field["sql"]]
            if field.get("as") == "hmac":
                return render_hmac(*value, self._config["hmac_key"])
            return render_value(*value, field.get("as"))
        if is_nested_object(field):
            return self._render_row(field, table, row)

        if "lookup" in field:
            node = self._config["dictionaries"][field["lookup"]]
            joined_table = self._get_table(node["table"])
            key_columns = convert_to_list(node.get("key", joined_table.primary_key))
            join = dict(zip(key_columns, convert_to_list(field["by"])))
        else:
            node, join = field, field["join"]
            joined_table = self._get_table(field.get("one") or field["many"])
        conditions = [
            f"self.{quote_identifier(joined_column)} = {table.build_operand_sql(own_column, row[own_column])}"
            for joined_column, own_column in join.items()]

        if "aggregate" in field:
            [[raw]], [(_, kind)] = joined_table.select_rows([field["aggregate"]],
                                                            conditions + _get_where_conditions(node))
            return render_value(raw, kind)
        matches = self._find_matches(node, joined_table, conditions)
        if "many" in field:
            return self._render_collection(field, joined_table, matches[:field.get("limit")])
        if not matches and field.get("required"):
            raise RowDropped
        return matches[0][1] if matches else "null"

    def _find_matches(self, node, table, conditions):
        cache_key = (id(node), *conditions)
        if cache_key not in self._match_cache:
            order = convert_to_list(node.get("order", [])) + table.primary_key
            self._match_cache[cache_key] = self._read_rows(node, table, conditions, order)
        return self._match_cache[cache_key]

    def _render_collection(self, field, table, matches):
        name_field = field.get("keyed_by") or field.get("grouped_by")
        if not name_field:
            return format_json_array(text for _, text in matches)
        groups = {}
        for row, text in matches:
            name = parse_rendered_value(self._render_field(normalize_field(name_field), table, row))
            if name is not None:
                groups.setdefault(str(name), []).append(text)
        return format_json_object((name, texts[0] if "keyed_by" in field else format_json_array(texts))
                                  for name, texts in groups.items())


def _get_where_conditions(node):
    return [node["where"]] if "where" in node else []
